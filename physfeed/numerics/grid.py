"""Uniform grids. A field on one is a tensor of shape (sample, *grid.shape).

A field that does not vary along an axis keeps that axis with size 1.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from physfeed.errors import PhysfeedError, nearest

AXIS_ORDER = ("t", "x", "y", "z")
Fields = dict[str, Tensor]


@dataclass(frozen=True)
class Span:
    """One axis of a domain, from 0 to `length`."""

    kind: Literal["walled", "periodic", "time"]
    length: float


@dataclass(frozen=True)
class Axis:
    """A span with points on it. Walled and time axes include both ends."""

    name: str
    kind: Literal["walled", "periodic", "time"]
    length: float
    points: int

    @property
    def intervals(self) -> int:
        return self.points if self.kind == "periodic" else self.points - 1

    @property
    def spacing(self) -> float:
        return self.length / self.intervals

    @property
    def fractions(self) -> Tensor:
        """Where the points lie, as fractions of the length."""
        return torch.arange(self.points, dtype=torch.float64) / self.intervals

    @property
    def coordinates(self) -> Tensor:
        return self.fractions * self.length

    def with_intervals(self, intervals: int) -> "Axis":
        return replace(self, points=intervals + self.points - self.intervals)


@dataclass(frozen=True)
class Grid:
    axes: tuple[Axis, ...]

    @staticmethod
    def over(domain: Mapping[str, Span], points: Mapping[str, int]) -> "Grid":
        for name in points:
            if name not in domain:
                raise PhysfeedError(f"there is no axis '{name}'. {nearest(name, domain)}")
        names = sorted(domain, key=AXIS_ORDER.index)
        return Grid(tuple(Axis(n, domain[n].kind, domain[n].length, points[n]) for n in names))

    def __getitem__(self, name: str) -> Axis:
        return self.axes[self.dim(name)]

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.points for axis in self.axes)

    @property
    def points(self) -> dict[str, int]:
        return dict(zip(self.names, self.shape, strict=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def space(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self.axes if axis.kind != "time")

    @property
    def transient(self) -> bool:
        return self.axes[0].kind == "time"

    def dim(self, name: str) -> int:
        """The axis's place in a field, counted from the end."""
        if name not in self.names:
            raise PhysfeedError(f"there is no axis '{name}'. {nearest(name, self.names)}")
        return self.names.index(name) - len(self.axes)

    def along(self, name: str, values: Tensor) -> Tensor:
        """One value per point of an axis, shaped to broadcast against fields."""
        shape = [1] * (len(self.axes) + 1)
        shape[self.dim(name)] = -1
        return values.reshape(shape)

    def coordinate(self, name: str) -> Tensor:
        return self.along(name, self[name].coordinates)

    def mesh(self) -> tuple[np.ndarray, ...]:
        """The coordinates of every point in space, as a NumPy array for each space axis."""
        return np.meshgrid(*(axis.coordinates.numpy() for axis in self.space), indexing="ij")

    def with_points(self, points: Mapping[str, int]) -> "Grid":
        domain = {axis.name: Span(axis.kind, axis.length) for axis in self.axes}
        return Grid.over(domain, {**self.points, **points})

    def refined(self, factor: int) -> "Grid":
        return Grid(tuple(axis.with_intervals(axis.intervals * factor) for axis in self.axes))

    def contains(self, coarse: "Grid") -> bool:
        """Whether every point of `coarse` is a point of this grid."""
        pairs = zip(self.axes, coarse.axes, strict=True)
        return all(fine.intervals % axis.intervals == 0 for fine, axis in pairs)

    def restrict(self, field: Tensor, coarse: "Grid") -> Tensor:
        """The field's values at the points of a grid that this one contains."""
        pairs = zip(self.axes, coarse.axes, strict=True)
        strides = [slice(None, None, a.intervals // b.intervals) for a, b in pairs]
        return field[(slice(None), *strides)]

    def interpolate(self, field: Tensor, target: "Grid") -> Tensor:
        """Linear interpolation onto any other grid over the same domain."""
        for source, axis in zip(self.axes, target.axes, strict=True):
            dim = self.dim(axis.name)
            if field.shape[dim] == 1 or source == axis:
                continue
            position = axis.fractions * source.intervals
            left = position.floor().clamp(max=source.intervals - 1).long()
            below = field.index_select(dim, left.to(field.device))
            above = field.index_select(dim, ((left + 1) % source.points).to(field.device))
            field = torch.lerp(below, above, self.along(axis.name, position - left).to(field))
        return field


def on_side(field: Tensor, grid: Grid, side: str) -> Tensor:
    """The view of a field on a side such as 'x-'. 't-' is the start."""
    return field.narrow(grid.dim(side[:-1]), 0 if side[-1] == "-" else -1, 1)
