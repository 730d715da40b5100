"""Answers through a Petri net, with the exact engine's numerics."""
