"""Scoring a trained run beside its baselines."""
