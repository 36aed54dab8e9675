"""The surrogate's rival: the solver on ever coarser grids."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from physfeed.data.store import Store
from physfeed.evaluation.rollouts import RolloutScorer
from physfeed.evaluation.timing import seconds, timed_samples
from physfeed.feedback.estimate import distance
from physfeed.feedback.newton import solve
from physfeed.files import write_json
from physfeed.numerics.grid import Grid
from physfeed.numerics.resampling import resampled
from physfeed.problems.running import draw, stepping_grid
from physfeed.progress import Progress
from physfeed.settings import Settings

COARSEST = 8


def _coarser(grid: Grid) -> Iterator[Grid]:
    """The grid, and then ever coarser ones, by √2 in space."""
    shrink = 1.0
    while shrink == 1 or min(axis.intervals for axis in grid.space) / shrink >= COARSEST:
        axes = (axis.with_intervals(round(axis.intervals / shrink)) for axis in grid.space)
        yield grid.with_points({axis.name: axis.points for axis in axes})
        shrink *= 2**0.5


def solver_cost(store: Store, rollouts: bool = False) -> Iterator[dict[str, Any]]:
    """The solver's error against the test labels, and its time for each sample, by grid."""
    spec, samples = store.spec, timed_samples(store)
    labels = store.read([*store.layout.inputs, *store.layout.outputs], samples)
    for grid in _coarser(store.layout.grid(spec.solve_grid)):
        steps = stepping_grid(spec.pde, grid)
        inputs = draw(spec.pde, steps, list(map(spec.name_of, samples)))
        solving = partial(solve, spec.pde, inputs, steps)
        found = {name: resampled(field, steps, store.grid) for name, field in solving().items()}
        row = {
            "grid": str(grid),
            "rel_l2": float(distance(store.layout, found, labels).mean()),
            "seconds": seconds(solving) / len(samples),
        }
        if rollouts:
            scorer = RolloutScorer(store)
            scorer.add(labels, found)
            row["rollout"] = scorer.result()
        yield row


class Job(Settings):
    store: Path
    rollouts: bool

    def run(self, output: Path, progress: Progress) -> None:
        write_json(output, list(solver_cost(Store(self.store), self.rollouts)))
