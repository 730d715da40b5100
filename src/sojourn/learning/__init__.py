"""Parameters and structure from records."""
