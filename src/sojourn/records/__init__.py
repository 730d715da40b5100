"""Logs and visits in tables, read as evidence, for fleets and for learning."""
