"""The checks that a dataset must pass before anything trains on it."""
