"""Numerics of continuous time Markov chains. They know states and rates, and nothing of networks."""
