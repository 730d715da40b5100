"""Study documents as plain data: parsing and writing YAML, the keys allowed, and reading with faults located."""
