"""What a model and its rival, the solver, cost to run."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.feedback.estimate import distance
from physfeed.feedback.newton import solve
from physfeed.models.config import ModelSettings
from physfeed.numerics.batches import convert
from physfeed.numerics.grid import Grid
from physfeed.problems.running import draw, stepping_grid

TIMED_SAMPLES, TIMED_POINTS = 32, 2**21
STEP_BATCH = 8
COARSEST = 8


def seconds(work: Callable[[], object]) -> float:
    """The least of three calls, or the first if that is slow: then warming up is no matter."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def timed_samples(store: Store) -> range:
    """The model and the solver are timed on the same batch."""
    return store.samples.ranges["test"][
        : max(1, min(TIMED_SAMPLES, TIMED_POINTS // store.grid.size))
    ]


def _coarser(grid: Grid) -> Iterator[Grid]:
    """The grid, and then ever coarser ones, by √2 in space."""
    shrink = 1.0
    while shrink == 1 or min(axis.intervals for axis in grid.space) / shrink >= COARSEST:
        axes = (axis.with_intervals(round(axis.intervals / shrink)) for axis in grid.space)
        yield grid.with_points({axis.name: axis.points for axis in axes})
        shrink *= 2**0.5


def solver_cost(store: Store) -> Iterator[dict[str, Any]]:
    """The solver's error against the test labels, and its time for each sample, by grid."""
    spec, samples = store.spec, timed_samples(store)
    labels = store.read(store.layout.outputs, samples)
    for grid in _coarser(store.layout.grid(spec.solve_grid)):
        steps = stepping_grid(spec.pde, grid)
        inputs = draw(spec.pde, steps, list(map(spec.name_of, samples)))
        solving = partial(solve, spec.pde, inputs, steps)
        found = {name: steps.interpolate(field, store.grid) for name, field in solving().items()}
        yield {
            "grid": str(grid),
            "rel_l2": float(distance(store.layout, found, labels).mean()),
            "seconds": seconds(solving) / len(samples),
        }


def mode_cost(spec: DatasetSpec, modes: int) -> dict[str, Any]:
    # Imported here, so that planning a study does not load neuraloperator.
    from physfeed.models.operator import Operator
    from physfeed.training.optimizer import Soap

    grid = spec.stored_grid
    model = Operator(spec.layout, grid, ModelSettings(modes=modes))
    inputs = convert(draw(spec.pde, grid, [(0, 0, n) for n in range(STEP_BATCH)]), torch.float32)
    optimizer, held = Soap(list(model.parameters()), model.channel_maps()), {}

    def note(saved: Tensor) -> Tensor:
        held[saved.untyped_storage().data_ptr()] = saved.untyped_storage().nbytes()
        return saved

    def loss() -> Tensor:
        return torch.stack([field.square().mean() for field in model(inputs, grid).values()]).sum()

    def step() -> None:
        loss().backward()
        optimizer.step(1, 0.0)

    with torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
        loss()
    for weight in model.parameters():
        held.pop(weight.untyped_storage().data_ptr(), None)
    return {
        "modes": modes,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "activations, MB": sum(held.values()) / 1e6,
        "step, s": seconds(step),
    }
