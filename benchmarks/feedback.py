"""How good the error estimate and the bound are on trained models, and what they cost."""

import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks.harness import race, record
from benchmarks.runs import generate, specify, train
from physfeed.feedback.estimate import assess, distance
from physfeed.feedback.newton import solve
from physfeed.models.network import Network
from physfeed.numerics.batches import convert, pieces
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.running import STREAMS, draw, stepping_grid

CASES = {
    "thermal": ({"x": 33, "y": 33}, 10_000),
    "darcy": ({"x": 33, "y": 33}, 10_000),
    "burgers": ({"t": 33, "x": 64}, 1000),
}


def shifted(name: str, inputs: Fields) -> Fields:
    """Another distribution: hot and cold spots, rough rock of contrast 100, doubled waves."""
    ((key, field),) = inputs.items()
    if name == "thermal":
        return {key: 5 * (field - field.roll(1, 0))}
    if name == "darcy":
        noise = torch.rand(field.shape, generator=torch.Generator().manual_seed(0)).double()
        return {key: 100**noise}
    return {key: 2 * field}


@torch.no_grad()
def ratios(model: Network, problem: Problem, grid: Grid, inputs: Fields) -> torch.Tensor:
    """Estimate and bound over the true error, against the solver on the same grid."""
    steps = stepping_grid(problem, grid)
    truth = {n: steps.restrict(f, grid) for n, f in solve(problem, inputs, steps).items()}
    prediction = model(convert(inputs, torch.float32), grid)
    found = assess(problem, inputs | prediction, grid)
    bound = torch.full_like(found.estimate, torch.nan) if found.bound is None else found.bound
    return torch.stack([found.estimate, bound]) / distance(problem.layout, prediction, truth)


def measure(name: str, folder: Path) -> dict[str, Any]:
    points, count = CASES[name]
    store = generate(
        specify(name, grid=points, samples={"train": 32, "val": 32, "test": 1}), folder
    )
    model = train(store, method="pino", labels=0, steps=600, batch=8).model
    problem, grid = store.spec.pde, store.grid

    def inputs(samples: range) -> Fields:
        return draw(problem, grid, [(0, STREAMS["test"], index) for index in samples])

    blocks = [ratios(model, problem, grid, inputs(piece)) for piece in pieces(range(count), 100)]
    estimate, bound = torch.cat(blocks, dim=1)
    far, far_bound = ratios(model, problem, grid, shifted(name, inputs(range(200))))
    batch = convert(inputs(range(60)), torch.float32)
    with torch.no_grad():
        fields = batch | model(batch, grid)
        seconds = race(
            {"forward": lambda: model(batch, grid), "assess": lambda: assess(problem, fields, grid)}
        )
    return {
        "problem": name,
        "samples": count,
        "estimate_within_20": float(((estimate - 1).abs() <= 0.2).double().mean()),
        "far_within_2x": float((far.log2().abs() <= 1).double().mean()),
        "bound_least": float(torch.cat([bound, far_bound]).min()),
        "bound_median": float(bound.median()),
        "cost_in_forward_passes": seconds["assess"] / seconds["forward"],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record("feedback", [measure(name, Path(folder)) for name in CASES])


if __name__ == "__main__":
    main()
