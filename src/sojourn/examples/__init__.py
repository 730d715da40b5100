"""Example studies, and one example program."""
