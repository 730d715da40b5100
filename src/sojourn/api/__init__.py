"""The classes that users call. The package exports them under flat names."""
