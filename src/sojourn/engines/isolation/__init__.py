"""Approximate inference by exact solution of small clusters, with isolated matrices for what lies outside them."""
