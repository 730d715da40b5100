"""Generalized stochastic Petri nets: what they are, the markings they reach, and the net of a network."""
