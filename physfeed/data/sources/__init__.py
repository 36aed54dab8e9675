"""Datasets that come from a file."""
