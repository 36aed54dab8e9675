"""What a model needs to know of a problem, as plain data: axes, fields and conditions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from physfeed.errors import PhysfeedError, nearest
from physfeed.numerics.batches import sample_count
from physfeed.numerics.grid import AXIS_ORDER, Fields, Grid, Span, on_side
from physfeed.settings import Settings

RESERVED = {
    *AXIS_ORDER,
    "sample",
    "split",
    "audit",
    "source_index",
    "error_estimate",
    "error_bound",
}


@dataclass(frozen=True)
class Quantity:
    """A named field's unit, and the axes that it varies along (by default, all)."""

    unit: str
    axes: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Value:
    """The field is held at a number, or at the input of that name (Dirichlet)."""

    value: float | str
    kind: Literal["value"] = "value"


@dataclass(frozen=True)
class Gradient:
    """The outward derivative is a number, or the input of that name (Neumann). 0 is no flux."""

    value: float | str
    kind: Literal["gradient"] = "gradient"


Conditions = Mapping[str, Mapping[str, Value | Gradient]]


class Layout(Settings):
    domain: dict[str, Span]
    inputs: dict[str, Quantity]
    outputs: dict[str, Quantity]
    conditions: dict[str, dict[str, Value | Gradient]]

    @model_validator(mode="after")
    def _consistent(self) -> "Layout":
        for name, span in self.domain.items():
            if name not in AXIS_ORDER or (name == "t") != (span.kind == "time"):
                raise ValueError(f"axis '{name}': time must be named t, and space x, y or z")
        if not self.inputs or not self.outputs or set(self.domain) <= {"t"}:
            raise ValueError("a problem needs an input, an output and a space axis")
        names = [*self.inputs, *self.outputs]
        for name in names:
            if not name.isidentifier() or name in RESERVED or names.count(name) > 1:
                raise ValueError(f"a field cannot be named '{name}'; use a word of its own")
            axes = {**self.inputs, **self.outputs}[name].axes
            if axes is not None and (name in self.outputs or set(axes) - set(self.domain)):
                raise ValueError(f"'{name}': only an input has axes, from {', '.join(self.domain)}")
        for output, sides in self.conditions.items():
            if output not in self.outputs:
                raise ValueError(f"conditions for '{output}'. {nearest(output, self.outputs)}")
            for side, condition in sides.items():
                if side not in self.sides:
                    raise ValueError(f"there is no side '{side}'. {nearest(side, self.sides)}")
                if side == "t-" and isinstance(condition, Gradient):
                    raise ValueError("the start takes a Value; give a rate its own field")
                source = condition.value
                if isinstance(source, str) and source not in self.inputs:
                    raise ValueError(f"no input '{source}'. {nearest(source, self.inputs)}")
        return self

    @property
    def sides(self) -> list[str]:
        """The sides that take a condition, with the start first."""
        ends = {"time": "-", "walled": "-+", "periodic": ""}
        names = sorted(self.domain, key=AXIS_ORDER.index)
        return [name + end for name in names for end in ends[self.domain[name].kind]]

    def same_fields(self, other: "Layout") -> bool:
        """Whether the two differ in nothing but the time of their last frame."""
        first, second = (
            each.model_dump(exclude={"domain": {"t": {"length"}}}) for each in (self, other)
        )
        return first == second

    def grid(self, points: Mapping[str, int]) -> Grid:
        return Grid.over(self.domain, points)

    def axes_of(self, name: str) -> tuple[str, ...]:
        axes = {**self.inputs, **self.outputs}[name].axes
        return tuple(a for a in AXIS_ORDER if a in (self.domain if axes is None else axes))

    def shaped(self, name: str, values: Any, grid: Grid, count: int) -> Tensor:
        """`count` samples of a field, as a tensor with size 1 on the axes that it lacks."""
        field = torch.as_tensor(values if torch.is_tensor(values) else np.ascontiguousarray(values))
        axes = self.axes_of(name)
        bare = (count, *(grid[axis].points for axis in axes))
        full = (count, *(axis.points if axis.name in axes else 1 for axis in grid.axes))
        if field.shape not in (bare, full):
            dimensions = ", ".join(("sample", *axes))
            raise PhysfeedError(
                f"'{name}' has shape {tuple(field.shape)}, but ({dimensions}) is {bare}"
            )
        return field.reshape(full)

    def held_sides(self, output: str) -> list[str]:
        given = self.conditions.get(output, {})
        return [side for side in self.sides if isinstance(given.get(side), Value)]

    def _given(
        self, kind: type, output: str, inputs: Fields, grid: Grid
    ) -> Iterator[tuple[str, Any]]:
        for side in self.sides:
            condition = self.conditions.get(output, {}).get(side)
            if condition is not None and isinstance(condition, kind):
                value = condition.value
                yield side, on_side(inputs[value], grid, side) if isinstance(value, str) else value

    def held_values(self, output: str, inputs: Fields, grid: Grid) -> Iterator[tuple[str, Any]]:
        """Each side on which the field is given, with its value there."""
        return self._given(Value, output, inputs, grid)

    def gradients(self, output: str, inputs: Fields, grid: Grid) -> dict[str, Any]:
        return dict(self._given(Gradient, output, inputs, grid))

    def impose(self, fields: Fields, grid: Grid) -> Fields:
        """The outputs with their given values written in. Where sides meet, the start wins."""
        imposed = {name: fields[name].clone() for name in self.outputs}
        for name, field in imposed.items():
            for side, value in reversed(list(self.held_values(name, fields, grid))):
                on_side(field, grid, side)[...] = value
        return imposed

    def first_guess(self, inputs: Fields, grid: Grid) -> Fields:
        """The start held still, blended linearly into the walls' values. It solves nothing."""
        like = next(iter(inputs.values()))
        guess = {name: like.new_zeros((sample_count(inputs), *grid.shape)) for name in self.outputs}
        for name, field in guess.items():
            held = self.held_sides(name)
            for side, value in self.held_values(name, inputs, grid):
                axis = side[:-1]
                gap = value - on_side(field, grid, side)
                if f"{axis}-" in held and f"{axis}+" in held:
                    rising = grid.along(axis, grid[axis].fractions).to(like)
                    gap = gap * (rising if side[-1] == "+" else 1 - rising)
                field += gap
        return self.impose({**inputs, **guess}, grid)

    def predicted(self, output: str, field: Tensor) -> Tensor:
        """The frames that count towards an error: all but a given start."""
        return field[:, 1:] if "t-" in self.held_sides(output) else field
