"""Derivatives by autodiff, for fields that are functions of a list of points."""

from typing import Any

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid


class PointCalculus(Calculus):
    """Fields are (sample, point). `points` lists each coordinate, and requires gradients."""

    def __init__(self, grid: Grid, points: Fields) -> None:
        self._grid, self._points = grid, points
        self._slopes: dict[Tensor, tuple[Tensor, dict[str, Tensor | None]]] = {}

    def coordinate(self, name: str) -> Tensor:
        return self._points[name][None]

    def _slope(self, u: Tensor, name: str) -> Tensor:
        if not u.requires_grad:
            return torch.zeros_like(u)
        if u not in self._slopes:
            weights = torch.ones_like(u, requires_grad=len(u) > 1)
            found = torch.autograd.grad(
                u, list(self._points.values()), weights, create_graph=True, allow_unused=True
            )
            self._slopes[u] = weights, dict(zip(self._points, found, strict=True))
        weights, slopes = self._slopes[u]
        if (slope := slopes[name]) is None:
            return torch.zeros_like(u)
        if len(u) == 1:
            return slope[None]
        # Samples share their points, so that was a weighted sum over samples. This takes it apart.
        return torch.autograd.grad(slope.sum(), weights, create_graph=True)[0]

    def derivative(self, u: Tensor, name: str, order: int = 1) -> Tensor:
        self._grid.dim(name)  # refuses an unknown axis
        for _ in range(order):
            u = self._slope(u, name)
        return u

    def inverse_laplacian(self, u: Tensor) -> Tensor:
        raise PhysfeedError("inverse_laplacian needs a grid, so the residual cannot be 'autodiff'")

    def diffusion(self, coefficient: Tensor, u: Tensor) -> Tensor:
        names = [axis.name for axis in self._grid.space]
        first, *others = (self._slope(coefficient * self._slope(u, n), n) for n in names)
        return sum(others, first)


def at_points(field: Tensor, grid: Grid, points: Fields) -> Tensor:
    """A grid field between its nodes, from its slope and curvature at the nearest."""
    offsets: Fields = {}
    index: list[Any] = [slice(None)]
    for axis in grid.axes:
        nearest = (points[axis.name].detach() / axis.spacing).round()
        index.append(nearest.long() % field.shape[grid.dim(axis.name)])
        if field.shape[grid.dim(axis.name)] > 1:
            offsets[axis.name] = points[axis.name] - nearest * axis.spacing
    d, nodes = Calculus(grid, field), tuple(index)
    local = field[nodes]
    for name, offset in offsets.items():
        slope = d.derivative(field, name)
        local = local + offset * (slope[nodes] + offset / 2 * d.derivative(slope, name)[nodes])
    return local
