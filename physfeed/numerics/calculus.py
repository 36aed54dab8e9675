"""Derivatives on a grid: spectral on periodic axes, second order between walls, sixth in time."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.numerics.grid import Axis, Grid, on_side
from physfeed.numerics.products import along

TIME_ORDER = 6


@lru_cache(maxsize=64)
def _stencils(points: int, width: int, behind: int, order: int) -> tuple[Tensor, Tensor]:
    """Columns and weights of a difference formula at each point, shifted inwards at the ends."""
    width = min(width, points)
    rows = np.arange(points)[:, None]
    columns = np.clip(rows - behind, 0, points - width) + np.arange(width)
    powers = (columns - rows)[:, None, :].astype(float) ** np.arange(width)[:, None]
    wanted = math.factorial(order) * (np.arange(width) == order)
    return torch.from_numpy(columns), torch.from_numpy(np.linalg.solve(powers, wanted))


def _difference(u: Tensor, dim: int, axis: Axis, order: int) -> Tensor:
    # In time the stencil leans backwards (generalised BDF). A centred one cannot see a sawtooth,
    # and its equations have spurious solutions.
    width = TIME_ORDER + order if axis.kind == "time" else 3 + 2 * ((order - 1) // 2)
    behind = width // 2 + (axis.kind == "time")
    columns, weights = _stencils(axis.points, width, behind, order)
    weights = weights / axis.spacing**order
    if axis.points <= 256:  # a dense product is quicker here, but grows as points²
        matrix = weights.new_zeros(axis.points, axis.points).scatter_(1, columns, weights)
        return along(matrix.to(u), u, dim)
    lines = u.movedim(dim, 0)
    shape = (-1,) + (1,) * (u.ndim - 1)
    taps = zip(columns.T.to(u.device), weights.T.to(u), strict=True)
    terms = [lines[column] * weight.view(shape) for column, weight in taps]
    return sum(terms[1:], terms[0]).movedim(0, dim)


def wavenumbers(grid: Grid) -> list[Tensor]:
    """For each axis of a periodic box, those of a real FFT over space."""
    if any(axis.kind != "periodic" for axis in grid.space):
        raise PhysfeedError("inverse_laplacian needs every space axis to be periodic")
    found = []
    for axis in grid.space:
        frequencies = torch.fft.rfftfreq if axis is grid.axes[-1] else torch.fft.fftfreq
        cycles = frequencies(axis.points, axis.spacing, dtype=torch.float64)
        found.append(grid.along(axis.name, 2 * math.pi * cycles))
    return found


class Diffusion:
    """u -> ∇·(a∇u) across walled axes, in flux form, with no flux through the walls.

    A face takes the geometric mean of its two nodes. For a coefficient with jumps that is closer
    to a fine solve than the arithmetic or the harmonic mean.
    """

    def __init__(self, grid: Grid, coefficient: Tensor | None = None, only: str = "") -> None:
        root = None if coefficient is None else coefficient.sqrt()
        self._faces: list[tuple[int, Tensor | float]] = []
        for axis in grid.axes:
            if axis.kind != "walled" or only not in ("", axis.name):
                continue
            dim = grid.dim(axis.name)
            face: Tensor | float = axis.spacing**-2
            if root is not None and root.shape[dim] == 1:
                face = root * root * face
            elif root is not None:
                count = axis.intervals
                face = root.narrow(dim, 0, count) * root.narrow(dim, 1, count) * face
            self._faces.append((dim, face))

    def __call__(self, u: Tensor) -> Tensor:
        result = torch.zeros_like(u)
        for dim, face in self._faces:
            flux = torch.diff(u, dim=dim).mul_(face)
            count = flux.shape[dim]
            result.narrow(dim, 0, count).add_(flux)
            result.narrow(dim, 1, count).sub_(flux)
            # A node on a wall owns half a cell, so its one face counts twice.
            result.select(dim, 0).add_(flux.select(dim, 0))
            result.select(dim, -1).sub_(flux.select(dim, -1))
        return result


class Calculus:
    """What a problem's equations are handed. Each result has the dtype and device of `like`.

    `gradients` pairs each output with its outward derivative on the walls where that is given.
    Second derivatives of that very tensor use it. Those of any other expression assume no flux.
    """

    def __init__(
        self, grid: Grid, like: Tensor, gradients: Sequence[tuple[Tensor, Mapping[str, Any]]] = ()
    ) -> None:
        self._grid, self._like, self._gradients = grid, like, gradients

    def coordinate(self, name: str) -> Tensor:
        return self._grid.coordinate(name).to(self._like)

    def derivative(self, u: Tensor, name: str, order: int = 1) -> Tensor:
        axis, dim = self._grid[name], self._grid.dim(name)
        if u.shape[dim] == 1:
            return torch.zeros_like(u)
        if axis.kind == "walled" and order == 2:
            return self._between_walls(u, None, name)
        if axis.kind != "periodic":
            return _difference(u, dim, axis, order)
        spectrum = torch.fft.rfft(u, dim=dim)
        k = torch.arange(axis.points // 2 + 1, dtype=torch.float64) * (2 * math.pi / axis.length)
        symbol = self._grid.along(name, 1j**order * k**order)
        return torch.fft.irfft(spectrum * symbol.to(spectrum), n=axis.points, dim=dim)

    def _between_walls(self, u: Tensor, coefficient: Tensor | None, name: str) -> Tensor:
        grid = self._grid
        result = Diffusion(grid, coefficient, only=name)(u)
        given = next((sides for field, sides in self._gradients if field is u), {})
        for side, gradient in given.items():
            if side[:-1] == name:
                a = 1 if coefficient is None else on_side(coefficient, grid, side)
                on_side(result, grid, side).add_(2 / grid[name].spacing * a * gradient)
        return result

    def laplacian(self, u: Tensor) -> Tensor:
        first, *others = (self.derivative(u, axis.name, 2) for axis in self._grid.space)
        return sum(others, first)

    def inverse_laplacian(self, u: Tensor) -> Tensor:
        """In a periodic box, the field of zero mean whose Laplacian is u less its mean."""
        squares = sum((k**2 for k in wavenumbers(self._grid)), torch.zeros(()))
        dims = tuple(range(-len(self._grid.space), 0))
        symbol = torch.where(squares > 0, -1 / squares, 0).to(u)
        return torch.fft.irfftn(torch.fft.rfftn(u, dim=dims) * symbol, u.shape[dims[0] :], dims)

    def diffusion(self, coefficient: Tensor, u: Tensor) -> Tensor:
        """∇·(a∇u), for a positive field a."""
        first, *others = (
            self.derivative(coefficient * self.derivative(u, axis.name), axis.name)
            if axis.kind == "periodic"
            else self._between_walls(u, coefficient, axis.name)
            for axis in self._grid.space
        )
        return sum(others, first)
