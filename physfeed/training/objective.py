"""An operator's loss: a data term, a residual term and a wall term, each a relative error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from physfeed.feedback.residual import condition_gaps, source_relative_residual
from physfeed.models.network import Network
from physfeed.numerics.batches import convert, norm, ratio, relative_l2
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.training.balance import Weighting
from physfeed.training.config import Physics
from physfeed.training.ledger import Ledger
from physfeed.training.sources import INDEX, Source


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
    reached: Callable[[Fields], None] = lambda outputs: None
    """For a source that goes on from where a batch ended: u − δ if δ converged, or else u."""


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
    problem: Problem | None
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
            inputs = {n: f for n, f in fields.items() if n not in (*model.layout.outputs, INDEX)}
            prediction = model(inputs, part.grid, dtype)
            found = {}
            if part.data_term:
                coarse = part.label_grid or part.grid
                names = part.outputs or prediction
                at_labels = {n: part.grid.restrict(prediction[n], coarse) for n in names}
                found[part.data_term] = data_error(at_labels, fields, self.slope_weight)
            if part.physics and self.physics.weight:
                found["residual"] = self._residual_term(inputs, prediction, part)
            # The target u − δ has the walls' values in it already.
            in_target = "residual" in found and self.physics.residual == "preconditioned"
            if part.physics and not model.settings.hard_walls and not in_target:
                size_of = fields if part.data_term else prediction
                found |= _wall_term(model, inputs | prediction, size_of, part.grid)
            for name, value in found.items():
                terms.setdefault(name, []).append(value)
        return self.weighting({name: _mean(values) for name, values in terms.items()})

    def _residual_term(self, inputs: Fields, prediction: Fields, part: Part) -> Tensor:
        assert self.problem is not None
        grid = part.grid
        if self.physics.residual == "plain":
            part.reached(prediction)
            return source_relative_residual(self.problem, inputs | prediction, grid).mean()
        detached = {name: field.detach() for name, field in prediction.items()}
        target = self.ledger.corrected(self.problem, inputs | detached, grid, self.physics.effort)
        sound = target.converged.view(-1, *[1] * len(grid.axes))
        part.reached({n: torch.where(sound, target.value[n], f) for n, f in detached.items()})
        return data_error(prediction, target.value, self.slope_weight)


def _wall_term(model: Network, fields: Fields, size_of: Fields, grid: Grid) -> dict[str, Tensor]:
    """The RMS gap on the walls themselves, over the field's RMS."""
    errors = [
        ratio(norm(gap), norm(size_of[name].detach())) * math.sqrt(grid.size / gap.shape[1])
        for name, gap in condition_gaps(model.layout, fields, grid).items()
    ]
    return {"walls": _mean(errors)} if errors else {}
