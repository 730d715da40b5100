"""Fault trees: the standard report, and diagnosis."""
