"""The problems that a study can name. Each file holds one, and is found by its name."""
