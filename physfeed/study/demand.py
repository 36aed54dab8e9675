"""What to ask a scheduler for. Each figure is a few times what the job takes on one core."""

import math
from dataclasses import dataclass, replace

import torch

from physfeed.data.spec import CHUNK_POINTS, DatasetSpec
from physfeed.evaluation.searching import SearchSettings
from physfeed.models.config import mode_counts
from physfeed.numerics.grid import Grid
from physfeed.training.config import Training

BASE_MEGABYTES, BASE_MINUTES = 1500, 10


@dataclass(frozen=True)
class Demand:
    """Beyond what any job needs to start."""

    bytes: float = 0
    seconds: float = 0
    gpus: int = 0
    least_bytes: float = 0
    """What it cannot do without."""

    def megabytes(self, attempt: int) -> int:
        return math.ceil(BASE_MEGABYTES + self.bytes / 1e6) * 2 ** (attempt - 1)

    def minutes(self, attempt: int) -> int:
        return math.ceil(BASE_MINUTES + self.seconds / 60) * 2 ** (attempt - 1)


def of_solving(grid: Grid, samples: int) -> Demand:
    seconds = 3e-6 * grid.size * samples
    return Demand(150 * max(grid.size, CHUNK_POINTS), seconds, least_bytes=32 * grid.size)


def of_gating(spec: DatasetSpec) -> Demand:
    again = of_solving(spec.solver_grid.refined(2), 40)
    scan = 3e-7 * spec.stored_grid.size * spec.samples.total
    return (
        replace(again, seconds=again.seconds + scan) if spec.problem else Demand(again.bytes, scan)
    )


def _activations(training: Training, grid: Grid) -> int:
    model = training.model
    points = model.grid_seen(grid).size * (training.unroll if model.one_step else 1)
    return points * model.width * (model.layers + 2)


def _weights(training: Training, grid: Grid) -> int:
    model, grid = training.model, training.model.grid_seen(grid)
    modes = math.prod(map(min, mode_counts(model.modes, grid), grid.shape)) if model.spectral else 1
    return model.layers * model.width**2 * modes


def of_training(training: Training, grid: Grid) -> Demand:
    weights, physics = _weights(training, grid), training.active_physics
    step, work = training.batch * _activations(training, grid), 0.0
    if physics and physics.residual == "autodiff":
        step = 10 * physics.points * training.model.width * training.model.layers
        if training.chosen_optimizer == "levenberg_marquardt":
            step += physics.points * weights
            work = 2e-10 * physics.points**2 * weights
    elif training.model.kind == "deeponet":
        step = _activations(training, grid)  # the samples share one trunk
    seconds = 0.02 + 5e-8 * (step + weights) + work
    calls = 500 if training.optimizer == "lbfgs" else 1
    calls *= 20 if training.method == "pirf" else 1  # it samples at every step
    calls += 5 * training.critic_steps // training.steps
    on_gpu = training.device == "cuda" or (training.device == "auto" and torch.cuda.is_available())
    # At the least, activations are in bfloat16, and the loop holds six numbers for each weight.
    least = 0 if on_gpu else 8 * step + 24 * weights * (training.model.kind != "tfno")
    return Demand(
        60 * (step + weights),
        training.steps * calls * seconds,
        int(training.device == "cuda"),
        least,
    )


def of_scoring(training: Training, tests: list[DatasetSpec]) -> Demand:
    sizes = [(_activations(training, spec.stored_grid), spec.samples.test) for spec in tests]
    passes = 40 if training.model.kind == "diffusion" else 1
    passes *= max(spec.grid.get("t", 1) for spec in tests) if training.model.one_step else 1
    seconds = sum(5e-8 * passes * size * samples for size, samples in sizes)
    return Demand(30 * max(sizes)[0], seconds)


def of_searching(training: Training, search: SearchSettings, tests: list[DatasetSpec]) -> Demand:
    size = max(_activations(training, spec.stored_grid) for spec in tests)
    passes = len(tests) * len(search.picks) * sum(search.candidates) * search.samples * search.steps
    return Demand(30 * size * max(search.candidates), 5e-8 * size * passes)
