"""Networks as immutable values: expressions, nodes, rewards, and their reading and validation."""
