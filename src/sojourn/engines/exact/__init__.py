"""Exact inference: a forward and a backward pass over the joint states."""
