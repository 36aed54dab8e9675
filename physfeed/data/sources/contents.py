"""What a file holds, before anything is known of a problem."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from physfeed.numerics.grid import AXIS_ORDER

Index = tuple[slice | int, ...]


@dataclass(frozen=True)
class Array:
    """Values that stay in the file until they are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype
    get: Callable[[Index], Any]
    dims: tuple[str, ...] | None = None
    unit: str = "1"

    @staticmethod
    def of(values: Any, dims: Sequence[str] | None = None) -> "Array":
        named = None if dims is None else tuple(dims)
        return Array(tuple(values.shape), np.dtype(values.dtype), values.__getitem__, named)

    def named(self, *dims: str) -> "Array":
        return replace(self, dims=dims)

    def at(self, axis: int, position: int) -> "Array":
        """One slice along an axis, without that axis."""
        return replace(
            self,
            shape=self.shape[:axis] + self.shape[axis + 1 :],
            dims=self.dims and self.dims[:axis] + self.dims[axis + 1 :],
            get=lambda index: self.get((*index[:axis], position, *index[axis:])),
        )

    def reversed(self) -> "Array":
        return replace(self, shape=self.shape[::-1], get=lambda index: self.get(index[::-1]).T)

    def squeezed(self) -> "Array":
        """Without axes of one point, other than the samples'."""
        keep = self.dims.index("sample") if self.dims and "sample" in self.dims else 0
        single = [axis for axis, size in enumerate(self.shape) if size == 1 and axis != keep]
        return self.at(single[-1], 0).squeezed() if single else self

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.dims or (), self.shape, strict=True))

    def samples(self, start: int, stop: int) -> np.ndarray:
        """In the order sample, t, x, y, z. An array with no sample axis is the same for each."""
        assert self.dims is not None
        index = tuple(slice(start, stop) if dim == "sample" else slice(None) for dim in self.dims)
        order = [self.dims.index(dim) for dim in ("sample", *AXIS_ORDER) if dim in self.dims]
        values = np.asarray(self.get(index)).transpose(order)
        return (
            values
            if "sample" in self.dims
            else np.broadcast_to(values, (stop - start, *values.shape))
        )


@dataclass
class Contents:
    arrays: dict[str, Array]
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    coordinates: dict[str, np.ndarray] = field(default_factory=dict)
    periodic: list[str] = field(default_factory=list)
    placement: str | None = None
    trajectories: bool = False
    """Whether the first frame is meant as an input."""
    splits: list[str] | None = None
    problem: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def listing(self) -> str:
        found = (
            f"{name} {array.sizes if array.dims else array.shape}"
            for name, array in self.arrays.items()
        )
        return "Found: " + ("; ".join(found) or "no arrays") + "."
