"""Observations and actions, and the timeline that they compile to."""
