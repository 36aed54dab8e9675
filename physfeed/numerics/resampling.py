"""Moving a field to another grid without losing what a periodic axis can resolve."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from physfeed.numerics.grid import Grid
from physfeed.numerics.products import along


@lru_cache(maxsize=32)
def _fourier_matrix(source: int, target: int) -> Tensor:
    """The values at `target` points of the Fourier series through `source` points."""
    waves = np.fft.fftfreq(source, 1 / source)
    at_target = np.exp(2j * np.pi * np.outer(np.arange(target) / target, waves))
    return torch.from_numpy(np.fft.fft(at_target, norm="forward").real.copy())


def resampled(field: Tensor, grid: Grid, target: Grid) -> Tensor:
    """By Fourier series along periodic axes, and linearly along the others."""
    periodic = {axis.name: axis.points for axis in grid.axes if axis.kind == "periodic"}
    field = grid.interpolate(field, target.with_points(periodic))
    for name, points in periodic.items():
        if field.shape[grid.dim(name)] not in (1, target[name].points):
            matrix = _fourier_matrix(points, target[name].points).to(field)
            field = along(matrix, field, grid.dim(name))
    return field
