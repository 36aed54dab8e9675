"""A fast Poisson solver for a box whose walls are all held at zero."""

from functools import lru_cache

import torch
from torch import Tensor

from physfeed.numerics.grid import Grid
from physfeed.numerics.modes import Modes, modes_of

# A sweep calls torch twice for each row. Rows need this many values to repay that.
SWEEP_WIDTH = 1500


def _modes(grid: Grid) -> Modes:
    return modes_of(grid, frozenset(axis.name + end for axis in grid.space for end in "-+"))


@lru_cache(maxsize=16)
def _inverse_eigenvalues(
    grid: Grid, scale: float, dtype: torch.dtype, device: torch.device
) -> Tensor:
    modes = _modes(grid)
    # Kept in the memory order that `analyse` leaves, so the product reads both in step.
    like = modes.analyse(torch.zeros((1, *grid.shape), dtype=dtype, device=device))
    return torch.empty_like(like).copy_(scale / modes.eigenvalues)


@lru_cache(maxsize=16)
def _pivots(grid: Grid, scale: float, dtype: torch.dtype) -> tuple[tuple[Tensor, ...], Tensor]:
    """Reciprocal pivots of the tridiagonal systems along the first axis: by row, and scaled."""
    first = grid.axes[0]
    diagonal = 2 + first.spacing**2 * _modes(Grid(grid.axes[1:])).eigenvalues[0]
    pivots = diagonal.new_zeros((first.points, *diagonal.shape))
    for row in range(1, first.intervals):
        pivots[row] = 1 / (diagonal - pivots[row - 1])
    return pivots.to(dtype).unbind(), (pivots * (scale * first.spacing**2)).to(dtype)


def _by_sweep(source: Tensor, grid: Grid, scale: float) -> Tensor:
    """Hockney's method: eliminate along the first axis, which saves its two transforms."""
    across = _modes(Grid(grid.axes[1:]))
    pivots, scaled = _pivots(grid, scale, source.dtype)
    amplitudes = across.analyse(source)
    rows = amplitudes.unbind(1)
    for row in range(2, len(rows) - 1):
        rows[row].addcmul_(pivots[row - 1], rows[row - 1])
    amplitudes.mul_(scaled)
    for row in range(len(rows) - 3, 0, -1):
        rows[row].addcmul_(pivots[row], rows[row + 1])
    return across.synthesise(amplitudes)


def solve_poisson(source: Tensor, grid: Grid, scale: float = 1.0) -> Tensor:
    """The u with −Δu = scale · source inside, and u = 0 on every wall."""
    if source.is_cpu and len(grid.axes) > 1 and source[:, 0].numel() >= SWEEP_WIDTH:
        return _by_sweep(source, grid, scale)
    modes, inverse = _modes(grid), _inverse_eigenvalues(grid, scale, source.dtype, source.device)
    return modes.synthesise(modes.analyse(source).mul_(inverse))


def lowest_eigenvalue(grid: Grid) -> float:
    return float(_modes(grid).eigenvalues.min())
