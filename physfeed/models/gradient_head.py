"""An output layer that integrates a predicted gradient.

Where a coefficient jumps, the solution has a kink, which a few Fourier modes cannot hold. Its
gradient merely jumps with the coefficient, and a pointwise layer can say that. So the core also
gives a gradient, and a fixed multiplier on all modes turns it into a field. No equation is used.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from physfeed.numerics.grid import Grid

# Waves longer than the domain are left to the core.
CUTOFF = 2 * math.pi
GAIN = 5.0


@lru_cache(maxsize=16)
def _multipliers(grid: Grid, periods: tuple[int, ...], device: torch.device) -> Tensor:
    """−i k / (|k|² + cutoff²) for each space axis, with k as a three-point stencil sees it."""
    slopes, squares = [], []
    for axis, period in zip(grid.space, periods, strict=True):
        frequencies = torch.fft.rfftfreq if axis is grid.axes[-1] else torch.fft.fftfreq
        angle = grid.along(axis.name, 2 * math.pi * frequencies(period))
        slopes.append(torch.sin(angle) * axis.intervals)
        squares.append((2 * torch.sin(angle / 2) * axis.intervals) ** 2)
    damping = GAIN / sum(squares, torch.tensor(CUTOFF**2))
    return torch.cat([-1j * slope * damping for slope in slopes]).to(device)


def integrated(raw: Tensor, grid: Grid) -> Tensor:
    """Channels come in groups: an output, then its gradient. Gives one channel for each group."""
    count = len(grid.space)
    groups, periods, dims = raw.unflatten(1, (-1, 1 + count)), raw.shape[-count:], range(-count, 0)
    spectrum = torch.fft.rfftn(groups[:, :, 1:], dim=tuple(dims))
    potential = (spectrum * _multipliers(grid, tuple(periods), raw.device)).sum(dim=2)
    return groups[:, :, 0] + torch.fft.irfftn(potential, s=periods, dim=tuple(dims))
