"""An operator's loss: a data term, a residual term and a wall term, each a relative error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from physfeed.data.spec import DatasetSpec
from physfeed.feedback.correction import corrected
from physfeed.feedback.residual import condition_gaps, residual
from physfeed.models.operator import Operator
from physfeed.numerics.batches import convert, norm, ratio, relative_l2, sample_count
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.training import balance
from physfeed.training.config import Physics
from physfeed.training.ledger import Ledger
from physfeed.training.sources import Source


@dataclass(frozen=True)
class Part:
    """Some of each step's samples, and which terms they count in."""

    source: Source
    grid: Grid
    data_term: str | None
    physics: bool
    label_grid: Grid | None = None
    """Where the labels are, if only on some of the points of `grid`."""


def _mean(errors: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(errors)).mean()


def data_error(prediction: Fields, target: Fields) -> Tensor:
    return _mean([relative_l2(field, target[name]) for name, field in prediction.items()])


@dataclass(frozen=True)
class OperatorObjective:
    dataset: DatasetSpec
    parts: Sequence[Part]
    physics: Physics
    ledger: Ledger
    seed: int

    def batch(self, step: int) -> list[Fields]:
        return [part.source(step) for part in self.parts]

    def loss(self, model: Operator, batch: list[Fields]) -> Tensor:
        dtype = torch.bfloat16 if self.ledger.bfloat16 else torch.float32
        terms: dict[str, list[Tensor]] = {}
        for part, fields in zip(self.parts, batch, strict=True):
            fields = convert(fields, model.scaling.device)
            inputs = {name: fields[name] for name in model.layout.inputs}
            prediction = model(inputs, part.grid, dtype)
            found = {}
            if part.data_term:
                coarse = part.label_grid or part.grid
                at_labels = {n: part.grid.restrict(f, coarse) for n, f in prediction.items()}
                found[part.data_term] = data_error(at_labels, fields)
            if part.physics and self.physics.weight:
                found["residual"] = self._residual_term(inputs, prediction, part.grid)
            # The target u − δ has the walls' values in it already.
            in_target = "residual" in found and self.physics.residual == "preconditioned"
            if part.physics and model.settings.walls == "soft" and not in_target:
                size_of = fields if part.data_term else prediction
                found |= _wall_term(model, inputs | prediction, size_of, part.grid)
            for name, value in found.items():
                terms.setdefault(name, []).append(value)
        return self._weighted({name: _mean(values) for name, values in terms.items()})

    def _residual_term(self, inputs: Fields, prediction: Fields, grid: Grid) -> Tensor:
        if self.physics.residual == "plain":
            return _plain_residual(self.dataset.pde, inputs, prediction, grid)
        detached = {name: field.detach() for name, field in prediction.items()}
        target = corrected(self.dataset.pde, inputs | detached, grid, self.physics.effort)
        self.ledger.correction_iterations += target.iterations * sample_count(inputs)
        return data_error(prediction, target.value)

    def _weighted(self, terms: dict[str, Tensor]) -> Tensor:
        weights = {"residual": self.physics.weight, "walls": self.physics.wall_weight}
        weighted = {name: weights.get(name, 1.0) * term for name, term in terms.items()}
        if self.physics.balance != "fixed":
            now = {name: float(term.detach()) for name, term in weighted.items()}
            seed = [self.seed, self.ledger.step]
            factors = balance.factors(self.physics.balance, now, self.ledger.balance, seed)
            weighted = {name: factors[name] * term for name, term in weighted.items()}
        return torch.stack(list(weighted.values())).sum()


def _plain_residual(problem: Problem, inputs: Fields, prediction: Fields, grid: Grid) -> Tensor:
    """‖r(u)‖ over the residual of the first guess, which for a linear problem is ‖source‖."""
    start = residual(problem, inputs | problem.layout.first_guess(inputs, grid), grid)
    now = residual(problem, inputs | prediction, grid)
    sizes = {name: norm(field) for name, field in start.items()}
    overall = torch.stack(list(sizes.values())).amax(dim=0)  # for an equation with no source
    return _mean(
        [
            ratio(norm(now[name]), torch.where(size > 0, size, overall))
            for name, size in sizes.items()
        ]
    )


def _wall_term(model: Operator, fields: Fields, size_of: Fields, grid: Grid) -> dict[str, Tensor]:
    """The RMS gap on the walls themselves, over the field's RMS."""
    errors = [
        ratio(norm(gap), norm(size_of[name].detach())) * math.sqrt(grid.size / gap.shape[1])
        for name, gap in condition_gaps(model.layout, fields, grid).items()
    ]
    return {"walls": _mean(errors)} if errors else {}
