"""Grids, derivatives, random fields and linear solvers. Nothing here names a PDE."""
