"""What to ask a scheduler for. Each figure is a few times what the job takes on one core."""

import math
from dataclasses import dataclass

from physfeed.data.spec import CHUNK_POINTS, DatasetSpec
from physfeed.numerics.grid import Grid
from physfeed.training.config import Training

BASE_MEGABYTES, BASE_MINUTES = 1500, 10


@dataclass(frozen=True)
class Demand:
    """Beyond what any job needs to start."""

    bytes: float = 0
    seconds: float = 0
    gpus: int = 0

    def megabytes(self, attempt: int) -> int:
        return math.ceil(BASE_MEGABYTES + self.bytes / 1e6) * 2 ** (attempt - 1)

    def minutes(self, attempt: int) -> int:
        return math.ceil(BASE_MINUTES + self.seconds / 60) * 2 ** (attempt - 1)


def of_solving(grid: Grid, samples: int) -> Demand:
    return Demand(150 * max(grid.size, CHUNK_POINTS), 3e-6 * grid.size * samples)


def of_gating(spec: DatasetSpec) -> Demand:
    again = of_solving(spec.solver_grid.refined(2), 40)
    return Demand(again.bytes, again.seconds + 3e-7 * spec.stored_grid.size * spec.samples.total)


def _activations(training: Training, grid: Grid) -> int:
    return grid.size * training.model.width * (training.model.layers + 2)


def of_training(training: Training, grid: Grid) -> Demand:
    step = training.batch * _activations(training, grid)
    return Demand(60 * step, training.steps * (0.02 + 5e-8 * step), int(training.device == "cuda"))


def of_scoring(training: Training, tests: list[DatasetSpec]) -> Demand:
    sizes = [(_activations(training, spec.stored_grid), spec.samples.test) for spec in tests]
    return Demand(30 * max(sizes)[0], sum(5e-8 * size * samples for size, samples in sizes))
