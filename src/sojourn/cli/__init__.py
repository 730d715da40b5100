"""The sojourn command."""
