"""Everything that decides a dataset's contents, and how it is cut into chunks and shards."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import pieces
from physfeed.numerics.grid import Grid
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout
from physfeed.problems.lookup import find_problem
from physfeed.problems.running import STREAMS, SampleName, stepping_grid
from physfeed.settings import Points, Settings, Whole

MAX_POINTS = 2**25
CHUNK_POINTS = 2**22
CHUNK_SAMPLES = 256
SHARD_POINTS = 2**26

SplitSize = Annotated[Whole, Field(le=10**7)]


class Splits(Settings):
    train: SplitSize = Field(1000, description="Samples to train on.")
    val: SplitSize = Field(100, description="Samples to choose a checkpoint on.")
    test: SplitSize = Field(100, description="Samples to report on.")

    @property
    def total(self) -> int:
        return self.train + self.val + self.test

    @property
    def ranges(self) -> dict[str, range]:
        """Where each split lies along the `sample` dimension."""
        val, test = self.train, self.train + self.val
        return {"train": range(val), "val": range(val, test), "test": range(test, self.total)}


def chunk_samples(grid: Grid) -> int:
    return max(1, min(CHUNK_SAMPLES, CHUNK_POINTS // grid.size))


class Source(Settings):
    path: Path = Field(description="zarr, NetCDF, npz, `.pt`, `.mat` or HDF5.")
    inputs: list[str] = Field([], description="The file's input arrays, in the problem's order.")
    outputs: list[str] = Field([], description="The file's output arrays, in the problem's order.")
    dims: list[Literal["sample", "t", "x", "y", "z"]] = Field(
        [], description="The axes of an output array, in the order that it is stored."
    )
    periodic: list[Literal["x", "y", "z"]] = Field([], description="With no problem: these axes.")
    placement: Literal["nodes", "no_far_wall", "centres"] | None = Field(
        None, description="Where points lie between walls: `nodes`, `no_far_wall` or `centres`."
    )
    drop: list[Whole] = Field([], description="Samples to leave out, by their place in the file.")


class Origin(Settings):
    """What was found in a dataset's file, and what was assumed."""

    source: Source
    digest: str
    layout: Layout
    notes: list[str]
    filled_sides: list[str]
    """Walls that the file lacks, whose values came from the problem's conditions."""
    extents: dict[str, float]
    """The length of each axis that has coordinates in the file."""


class DatasetSpec(Settings):
    """A dataset with no default left open."""

    problem: str | None = None
    parameters: dict[str, Any]
    grid: Points
    solve_grid: Points
    samples: Splits
    seed: Whole
    origin: Origin | None = None

    @cached_property
    def pde(self) -> Problem:
        if self.problem is None:
            raise PhysfeedError("the dataset names no problem, so it has no equations")
        return find_problem(self.problem, self.parameters)

    @cached_property
    def layout(self) -> Layout:
        return self.origin.layout if self.origin else self.pde.layout

    @property
    def equation(self) -> str:
        return self.pde.equation if self.problem else "no equation given"

    @cached_property
    def stored_grid(self) -> Grid:
        return self.layout.grid(self.grid)

    @cached_property
    def solver_grid(self) -> Grid:
        grid = self.layout.grid(self.solve_grid)
        return grid if self.origin else stepping_grid(self.pde, grid)

    def changed(self, **changes: Any) -> "DatasetSpec":
        return DatasetSpec.model_validate({**self.model_dump(), **changes})

    def same_as(self, other: "DatasetSpec") -> bool:
        return self.model_dump() == other.model_dump()

    def with_parameters(self, parameters: Mapping[str, Any]) -> "DatasetSpec":
        if not parameters:
            return self
        if self.origin or self.problem is None:
            raise PhysfeedError("data from a file cannot be solved again with other parameters")
        problem = find_problem(self.problem, {**self.parameters, **parameters})
        return self.changed(parameters=problem.model_dump(mode="json"))

    def check(self) -> None:
        asked = self.layout.grid(self.solve_grid)
        for fine, axis in zip(asked.axes, self.stored_grid.axes, strict=True):
            if fine.intervals % axis.intervals:
                fits = [axis.with_intervals(axis.intervals * n).points for n in (1, 2, 3, 4)]
                raise PhysfeedError(
                    f"solve_grid has {fine.points} points along {axis.name}, which miss some of "
                    f"the {axis.points} stored ones. These fit: {', '.join(map(str, fits))}, …"
                )
        if self.solver_grid.size > MAX_POINTS:
            raise PhysfeedError(
                f"the solver would need a {self.solver_grid} grid for each sample, "
                f"and the limit is {MAX_POINTS:,} points"
            )
        if not self.samples.total:
            raise PhysfeedError("there are no samples in any split")

    def name_of(self, sample: int) -> SampleName:
        split, span = next((s, span) for s, span in self.samples.ranges.items() if sample in span)
        return (self.seed, STREAMS[split], sample - span.start)

    def shards(self, size: int | None = None) -> list[range]:
        """Whole chunks each, so that shards share no file."""
        chunk = chunk_samples(self.stored_grid)
        wanted = size or SHARD_POINTS // self.solver_grid.size
        return list(pieces(range(self.samples.total), chunk * max(1, -(-wanted // chunk))))
