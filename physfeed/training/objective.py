"""An operator's loss: a data term, a residual term and a wall term, each a relative error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from physfeed.data.spec import DatasetSpec
from physfeed.feedback.residual import condition_gaps, residual
from physfeed.models.network import Network
from physfeed.numerics.batches import convert, norm, ratio, relative_l2
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.training.balance import Weighting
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
    outputs: Sequence[str] = ()
    """The fields whose labels count, if not all."""


def _mean(errors: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(errors)).mean()


def _with_slopes(field: Tensor) -> Tensor:
    """Each sample's H¹ norm, with every axis taken to be of length one."""
    slopes = [norm(field.diff(dim=dim)) * field.shape[dim] for dim in range(1, field.ndim)]
    return norm(torch.stack([norm(field), *slopes], dim=1))


def data_error(prediction: Fields, target: Fields, slope_weight: float = 0.0) -> Tensor:
    """Relative L2, plus some relative H¹, which keeps fine detail from being learnt last."""
    errors = []
    for name, field in prediction.items():
        error = relative_l2(field, target[name])
        if slope_weight:
            sloped = ratio(_with_slopes(field - target[name]), _with_slopes(target[name]))
            error = error + slope_weight * sloped
        errors.append(error)
    return _mean(errors)


@dataclass(frozen=True)
class OperatorObjective:
    dataset: DatasetSpec
    parts: Sequence[Part]
    physics: Physics
    ledger: Ledger
    weighting: Weighting
    slope_weight: float

    def batch(self, step: int) -> list[Fields]:
        return [part.source(step) for part in self.parts]

    def loss(self, model: Network, batch: list[Fields]) -> Tensor:
        dtype = torch.bfloat16 if self.ledger.bfloat16 else torch.float32
        terms: dict[str, list[Tensor]] = {}
        for part, fields in zip(self.parts, batch, strict=True):
            fields = convert(fields, model.scaling.device)
            inputs = {name: fields[name] for name in model.layout.inputs}
            prediction = model(inputs, part.grid, dtype)
            found = {}
            if part.data_term:
                coarse = part.label_grid or part.grid
                names = part.outputs or prediction
                at_labels = {n: part.grid.restrict(prediction[n], coarse) for n in names}
                found[part.data_term] = data_error(at_labels, fields, self.slope_weight)
            if part.physics and self.physics.weight:
                found["residual"] = self._residual_term(inputs, prediction, part.grid)
            # The target u − δ has the walls' values in it already.
            in_target = "residual" in found and self.physics.residual == "preconditioned"
            if part.physics and not model.settings.hard_walls and not in_target:
                size_of = fields if part.data_term else prediction
                found |= _wall_term(model, inputs | prediction, size_of, part.grid)
            for name, value in found.items():
                terms.setdefault(name, []).append(value)
        return self.weighting({name: _mean(values) for name, values in terms.items()})

    def _residual_term(self, inputs: Fields, prediction: Fields, grid: Grid) -> Tensor:
        if self.physics.residual == "plain":
            return _plain_residual(self.dataset.pde, inputs, prediction, grid)
        detached = {name: field.detach() for name, field in prediction.items()}
        target = self.ledger.corrected(
            self.dataset.pde, inputs | detached, grid, self.physics.effort
        )
        return data_error(prediction, target, self.slope_weight)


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


def _wall_term(model: Network, fields: Fields, size_of: Fields, grid: Grid) -> dict[str, Tensor]:
    """The RMS gap on the walls themselves, over the field's RMS."""
    errors = [
        ratio(norm(gap), norm(size_of[name].detach())) * math.sqrt(grid.size / gap.shape[1])
        for name, gap in condition_gaps(model.layout, fields, grid).items()
    ]
    return {"walls": _mean(errors)} if errors else {}
