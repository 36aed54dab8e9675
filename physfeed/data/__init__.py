"""Generating and storing datasets."""
