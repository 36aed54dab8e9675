"""A file as a dataset on one of physfeed's grids. It reads like a Store."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physfeed.data.sources.contents import Contents
from physfeed.data.sources.formats import read_contents
from physfeed.data.sources.naming import name_fields
from physfeed.data.sources.splitting import split_samples
from physfeed.data.spec import DatasetSpec, Origin, Source, Splits, chunk_samples
from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import largest
from physfeed.numerics.grid import AXIS_ORDER, Fields, Grid, Span, on_side
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout, Quantity, Value
from physfeed.problems.lookup import find_problem, problem_class
from physfeed.settings import Points, Settings


def _problem(reference: str, given: Mapping[str, Any], contents: Contents) -> Problem:
    known = problem_class(reference).model_fields
    stated = {k: v for k, v in contents.parameters.items() if k in known and k not in given}
    problem = find_problem(reference, {**stated, **given})
    values = (
        f"{k} = {v}{' (from the file)' * (k in stated)}" for k, v in problem.model_dump().items()
    )
    contents.notes.append(f"Equation: {', '.join([problem.equation, *values])}.")
    return problem


def _spacing(axis: str, coordinates: np.ndarray, points: int) -> float:
    steps = np.diff(coordinates.astype(float))
    if len(coordinates) != points or not (steps > 0).all() or np.ptp(steps) > 0.01 * steps.mean():
        raise PhysfeedError(f"the coordinates of '{axis}' must be {points} evenly rising values")
    return float(steps.mean())


def _onto_nodes(field: Tensor, dim: int, placement: str) -> Tensor:
    """Add the points that the file lacks. A new wall copies its neighbour."""
    last = field.narrow(dim, -1, 1)
    if placement == "no_far_wall":
        return torch.cat([field, last], dim)
    return (torch.cat([field.narrow(dim, 0, 1), field], dim) + torch.cat([field, last], dim)) / 2


class Request(Settings):
    """A dataset's settings, for one that comes from a file."""

    source: Source
    problem: str | None = None
    parameters: dict[str, Any] = {}
    grid: Points = {}
    samples: Splits | None = None


class OpenedFile:
    def __init__(self, request: Request, digest: str = "") -> None:
        source = request.source
        contents = self._contents = read_contents(source.path)
        reference = request.problem or contents.problem
        if request.parameters and not reference:
            raise PhysfeedError("parameters belong to a problem, and none is named")
        self._problem = _problem(reference, request.parameters, contents) if reference else None
        layout = self._problem.layout if self._problem else None
        inputs, outputs, starts = name_fields(contents, source, layout)
        self._arrays = inputs | outputs
        sizes = next(iter(outputs.values())).sizes
        for name, array in inputs.items():
            if any(sizes.get(dim) != size for dim, size in array.sizes.items()):
                raise PhysfeedError(f"input '{name}' has sizes {array.sizes}, the outputs {sizes}")
        count = sizes.pop("sample")
        if min(sizes.values(), default=0) < 3:
            raise PhysfeedError(f"each axis needs at least 3 points, but the sizes are {sizes}")
        spacings = {
            a: _spacing(a, c, sizes[a]) for a, c in contents.coordinates.items() if a in sizes
        }
        self.layout = layout or self._plain_layout(source, sizes, spacings, list(inputs), starts)
        if set(sizes) != set(self.layout.domain):
            raise PhysfeedError(
                f"the problem has axes {', '.join(self.layout.domain)}, and the file's outputs "
                f"{', '.join(sizes)}. {contents.listing()}"
            )

        walled = (
            [a for a, span in self.layout.domain.items() if span.kind == "walled"] if layout else []
        )
        self._placement = self._find_placement(source, sizes, spacings, walled)
        self._moved = [] if self._placement == "nodes" else walled
        ends = "+" if self._placement == "no_far_wall" else "-+"
        self._filled = [axis + end for axis in self._moved for end in ends]
        self._full = self.layout.grid({a: n + (a in self._moved) for a, n in sizes.items()})
        self.grid = self._full.with_points(request.grid)
        if not self._full.contains(self.grid):
            raise PhysfeedError(f"grid {self.grid} is not made of the file's points, {self._full}")
        self.numbers, self.samples = split_samples(contents, source, count, request.samples)
        self.chunk = chunk_samples(self._full)
        origin = Origin(
            source=source,
            digest=digest,
            layout=self.layout,
            notes=contents.notes,
            filled_sides=self._filled,
            extents={axis: step * self._full[axis].intervals for axis, step in spacings.items()},
        )
        self.spec = DatasetSpec(
            problem=reference,
            parameters=self._problem.model_dump(mode="json") if self._problem else {},
            grid=self.grid.points,
            solve_grid=self.grid.points,
            samples=self.samples,
            seed=0,
            origin=origin,
        )
        self.spec.check()

    def _plain_layout(
        self,
        source: Source,
        sizes: dict[str, int],
        spacings: dict[str, float],
        inputs: list[str],
        starts: dict[str, str],
    ) -> Layout:
        """With no problem, nothing is known of the walls, and the points stay as they are."""
        if not inputs:
            raise PhysfeedError(f"set `inputs` to the arrays to use. {self._contents.listing()}")
        periodic, domain = source.periodic or self._contents.periodic, {}
        for axis in (axis for axis in AXIS_ORDER if axis in sizes):
            intervals = sizes[axis] - (axis not in periodic)
            length = spacings[axis] * intervals if axis in spacings else 1.0
            domain[axis] = Span(
                "time" if axis == "t" else "periodic" if axis in periodic else "walled", length
            )
        arrays = self._arrays
        return Layout(
            domain=domain,
            inputs={
                n: Quantity(arrays[n].unit, tuple(a for a in domain if a in arrays[n].sizes))
                for n in inputs
            },
            outputs={n: Quantity(array.unit) for n, array in arrays.items() if n not in inputs},
            conditions={name: {"t-": Value(start)} for name, start in starts.items()},
        )

    def _find_placement(
        self, source: Source, sizes: dict[str, int], spacings: dict[str, float], walled: list[str]
    ) -> str:
        if not walled:
            return "nodes"
        axis = walled[0]
        placement: str | None = source.placement
        if placement is None and axis in spacings:
            cells = self.layout.domain[axis].length / spacings[axis]
            at_wall = abs(self._contents.coordinates[axis][0]) < 0.01 * spacings[axis]
            if abs(cells - sizes[axis]) < 0.1:
                placement = "no_far_wall" if at_wall else "centres"
        elif placement is None and not self._has_far_wall(sizes, axis):
            placement = self._contents.placement
        self._contents.notes.append(
            {
                "nodes": "Took the first and last points to lie on the walls.",
                "no_far_wall": "Took the points to lie at i/N, and added the far walls.",
                "centres": "Took the points as cell centres, and averaged them onto the corners.",
            }[placement or "nodes"]
        )
        return placement or "nodes"

    def _has_far_wall(self, sizes: dict[str, int], axis: str) -> bool:
        grid = self.layout.grid(sizes)
        fields = {name: self._raw(name, 0, 1, grid) for name in self._arrays}
        return all(
            bool(largest(on_side(fields[name], grid, side) - value) <= 1e-5 * largest(fields[name]))
            for name in self.layout.outputs
            for side, value in self.layout.held_values(name, fields, grid)
            if side == f"{axis}+"
        )

    def _raw(self, name: str, start: int, stop: int, grid: Grid) -> Tensor:
        array = self._arrays[name]
        try:
            values = array.samples(start, stop)
        except (OSError, RuntimeError, ValueError) as error:
            raise PhysfeedError(f"cannot read '{name}' from sample {start} on: {error}") from error
        levels = self._problem.levels().get(name) if self._problem else None
        if levels and array.dtype.kind == "b":
            values = np.where(values, levels[1], levels[0])
        with np.errstate(over="ignore"):  # too large a value becomes infinite, and fails a gate
            return self.layout.shaped(name, values.astype(np.float32), grid, stop - start)

    def read_unchecked(self, names: Iterable[str], samples: range) -> Fields:
        numbers = self.numbers[samples.start : samples.stop]
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
        stored = self._full.with_points({axis: self._full[axis].intervals for axis in self._moved})
        fields = {}
        for name in self._arrays:
            field = torch.cat(
                [self._raw(name, int(run[0]), int(run[-1]) + 1, stored) for run in runs]
            )
            for axis in self._moved:
                if axis in self.layout.axes_of(name):
                    field = _onto_nodes(field, stored.dim(axis), self._placement)
            fields[name] = field
        for name in self.layout.outputs:
            for side, value in self.layout.held_values(name, fields, self._full):
                if side in self._filled:
                    on_side(self.layout.predicted(name, fields[name]), self._full, side)[...] = (
                        value
                    )
        return {name: self._full.restrict(fields[name], self.grid) for name in names}
