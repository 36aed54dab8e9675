"""Everything that decides a dataset's contents, and how it is cut into chunks and shards."""

from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import pieces
from physfeed.numerics.grid import Grid
from physfeed.problems.base import Problem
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


class DatasetSpec(Settings):
    """A dataset with no default left open."""

    problem: str
    parameters: dict[str, Any]
    grid: Points
    solve_grid: Points
    samples: Splits
    seed: Whole

    @cached_property
    def pde(self) -> Problem:
        return find_problem(self.problem, self.parameters)

    @cached_property
    def stored_grid(self) -> Grid:
        return self.pde.layout.grid(self.grid)

    @cached_property
    def solver_grid(self) -> Grid:
        return stepping_grid(self.pde, self.pde.layout.grid(self.solve_grid))

    def changed(self, **changes: Any) -> "DatasetSpec":
        return DatasetSpec.model_validate({**self.model_dump(), **changes})

    def check(self) -> None:
        asked = self.pde.layout.grid(self.solve_grid)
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
