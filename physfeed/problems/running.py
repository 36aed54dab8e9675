"""Calling a problem's sampler and solver, and checking the shape of what comes back."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import sample_count
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout

# A sample is named by (seed, stream, index). Each use has its own stream, so no size of one split
# and no amount of fresh inputs can reach another split's samples.
STREAMS = {"train": 0, "val": 1, "test": 2, "fresh": 3, "pool": 4}
SampleName = tuple[int, ...]


def _checked(
    layout: Layout, method: str, returned: Any, names: Iterable[str], grid: Grid, count: int
) -> Fields:
    fields = {}
    for name in names:
        if not isinstance(returned, Mapping) or name not in returned:
            raise PhysfeedError(f"{method}() must return a dict with the key '{name}'")
        try:
            fields[name] = layout.shaped(name, returned[name], grid, count).double()
        except PhysfeedError as error:
            raise PhysfeedError(f"in what {method}() returned, {error}") from None
    return fields


def draw(problem: Problem, grid: Grid, samples: Sequence[SampleName]) -> Fields:
    # As a spawn key each part is hashed apart from the seed, so distinct names never collide.
    sequences = [np.random.SeedSequence(seed, spawn_key=rest) for seed, *rest in samples]
    drawn = [problem.sample(np.random.default_rng(sequence), grid) for sequence in sequences]
    stacked = isinstance(drawn[0], Mapping) and {
        name: np.stack([one[name] for one in drawn]) for name in drawn[0]
    }
    return _checked(problem.layout, "sample", stacked, problem.inputs, grid, len(samples))


def run_solver(problem: Problem, inputs: Fields, grid: Grid) -> Fields:
    # A copy, since a solver that works in place must not change the inputs that are stored.
    with torch.no_grad():
        outputs = problem.solve({name: field.clone() for name, field in inputs.items()}, grid)
    return _checked(problem.layout, "solve", outputs, problem.outputs, grid, sample_count(inputs))


def _spread(values: Any, axes: tuple[str, ...], grid: Grid) -> Any:
    """A formula in grid.coordinate() may lack the axes that it does not depend on."""
    field = torch.as_tensor(values, dtype=torch.float64)
    full = (1, *(axis.points if axis.name in axes else 1 for axis in grid.axes))
    if field.ndim in (0, len(full)) and all(
        n in (1, m) for n, m in zip(field.shape, full, strict=False)
    ):
        return field.expand(full)
    return field[None] if field.ndim == len(axes) else field


def exact_case(problem: Problem, grid: Grid) -> Fields:
    names = [*problem.inputs, *problem.outputs]
    case, layout = problem.exact(grid), problem.layout
    if isinstance(case, Mapping):
        case = {n: _spread(case[n], layout.axes_of(n), grid) for n in names if n in case}
    return _checked(layout, "exact", case, names, grid, 1)


def stepping_grid(problem: Problem, grid: Grid, stretch: float = 1.0) -> Grid:
    """`grid`, with each interval of time cut into steps that are short enough for the solver."""
    longest = problem.longest_step()
    if longest is None or not grid.transient:
        return grid
    time = grid["t"]
    return grid.with_points(
        {"t": time.intervals * math.ceil(time.spacing / (stretch * longest) - 1e-9) + 1}
    )
