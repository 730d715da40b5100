"""Pictures of answers. Importing these modules imports matplotlib."""
