"""The exact engine for many units at once, in columns, where their model has few states."""
