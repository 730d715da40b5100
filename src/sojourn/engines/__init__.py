"""The engines, each of which answers queries about a model under a timeline."""
