"""From a study file to keyed jobs."""
