"""Derivatives by autodiff, for fields that are functions of a list of points."""

from typing import Any

import torch
from torch import Tensor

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

    def diffusion(self, coefficient: Tensor, u: Tensor) -> Tensor:
        names = [axis.name for axis in self._grid.space]
        first, *others = (self._slope(coefficient * self._slope(u, n), n) for n in names)
        return sum(others, first)


def at_nodes(field: Tensor, grid: Grid, nodes: Fields, points: Fields) -> Tensor:
    """A grid field at some nodes, with the slope and curvature that autodiff should see there."""

    def taken(values: Tensor) -> Tensor:
        index: list[Any] = [nodes[n].clamp(max=values.shape[grid.dim(n)] - 1) for n in grid.names]
        return values[(slice(None), *index)]

    d, local = Calculus(grid, field), taken(field)
    for name in grid.names:
        if field.shape[grid.dim(name)] > 1 and points[name].requires_grad:
            slope, offset = d.derivative(field, name), points[name] - points[name].detach()
            local = local + offset * (taken(slope) + offset / 2 * taken(d.derivative(slope, name)))
    return local
