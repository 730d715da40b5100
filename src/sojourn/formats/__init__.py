"""Files that Sojourn writes, one module for each format."""
