"""How good each round's pseudo-labels were, from solving a few. Training never sees this."""

import math
from pathlib import Path
from typing import Any

import torch

from physfeed.data.spec import DatasetSpec
from physfeed.feedback.estimate import distance
from physfeed.feedback.newton import solve
from physfeed.models.tensor_files import read_tensors
from physfeed.numerics.batches import convert
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.running import stepping_grid
from physfeed.training.pseudo_labels import SPECIMENS


def _true_error(spec: DatasetSpec, fields: Fields, grid: Grid) -> float:
    steps = stepping_grid(spec.pde, grid)
    inputs = {name: grid.interpolate(fields[name], steps) for name in spec.layout.inputs}
    solved = solve(spec.pde, convert(inputs, torch.float64), steps)
    truth = {name: steps.restrict(field, grid) for name, field in solved.items()}
    return float(distance(spec.layout, fields, truth).mean())


def graded_rounds(
    run: Path, rounds: list[dict[str, Any]], spec: DatasetSpec, grid: Grid
) -> list[dict[str, Any]]:
    kept = read_tensors(run / SPECIMENS)[0] if (run / SPECIMENS).exists() else {}
    rows = []
    for number, counts in enumerate(rounds):
        fields = {k.partition(":")[2]: f for k, f in kept.items() if k.startswith(f"{number}:")}
        error = _true_error(spec, fields, grid) if fields else math.nan
        rows.append({"round": number + 1, **counts, "true_error": error})
    return rows
