"""Questions, and the labelled answers to them."""
