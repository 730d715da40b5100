"""Questions about a whole study: what matters most, and what other values would give."""
