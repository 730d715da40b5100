"""The graphical editor's server, and the report. They use the public API and nothing else."""
