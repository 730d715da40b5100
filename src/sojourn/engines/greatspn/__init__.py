"""Answers from an installed GreatSPN."""
