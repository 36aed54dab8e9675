"""A coordinate network's loss: mean squares of its equations and conditions at some points."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physfeed.feedback.residual import summed_terms
from physfeed.numerics.batches import convert
from physfeed.numerics.grid import Fields, Grid, on_side
from physfeed.numerics.pointwise import PointCalculus, at_points
from physfeed.problems.base import Problem
from physfeed.problems.layout import Value
from physfeed.training.balance import Weighting
from physfeed.training.config import Physics
from physfeed.training.sources import Source

Model = Callable[[Fields, Fields], Fields]
# Each side gets this share of `points`, or all of its nodes if those are fewer.
SIDE_SHARE = 0.25


@dataclass(frozen=True)
class Place:
    """Points inside the domain, on a side such as 't-', or on the seam of a periodic axis."""

    side: str
    points: Fields
    inputs: Fields

    def __len__(self) -> int:
        return len(next(iter(self.points.values())))


@dataclass(frozen=True)
class Collocation:
    problem: Problem
    grid: Grid
    source: Source
    physics: Physics
    weighting: Weighting
    seams: bool
    """Whether periodicity is a term of the loss, since the network does not have it built in."""
    like: Tensor
    seed: tuple[int, ...]

    def _points(self, side: str, count: int, rng: np.random.Generator) -> Fields:
        """Anywhere inside, or a network could stray between nodes. A side's are at nodes."""
        axes = self.grid.axes
        if side:
            shape = [1 if axis.name == side[0] else axis.points for axis in axes]
            chosen = rng.choice(math.prod(shape), min(count, math.prod(shape)), replace=False)
            pairs = zip(axes, np.unravel_index(chosen, shape), strict=True)
            lines = [
                i * axis.spacing + axis.length * (side == f"{axis.name}+") for axis, i in pairs
            ]
        else:
            lines = [rng.uniform(0, axis.length, count) for axis in axes]
        return {a.name: torch.from_numpy(x).to(self.like) for a, x in zip(axes, lines, strict=True)}

    def batch(self, step: int) -> list[Place]:
        rng = np.random.default_rng([*self.seed, step * self.physics.resample])
        inputs = convert(convert(self.source(step), self.like.dtype), self.like.device)
        seams = [a.name for a in self.grid.axes if a.kind == "periodic" and self.seams]
        counts = {"": self.physics.points}
        counts |= dict.fromkeys(
            [*self.problem.layout.sides, *seams], math.ceil(self.physics.points * SIDE_SHARE)
        )
        return [Place(side, self._points(side, n, rng), inputs) for side, n in counts.items()]

    def misfits(self, model: Model, place: Place) -> Iterator[Tensor]:
        """What should be zero there, each as (sample, point)."""
        grid, layout, side = self.grid, self.problem.layout, place.side
        points = {name: x.detach().requires_grad_() for name, x in place.points.items()}
        outputs, d = model(place.inputs, points), PointCalculus(grid, points)
        if not side:
            given = {n: at_points(place.inputs[n], grid, points) for n in layout.inputs}
            yield from summed_terms(self.problem, given | outputs, d).values()
        elif side in grid.names:
            across = model(place.inputs, points | {side: points[side] + grid[side].length})
            yield from (across[name] - field for name, field in outputs.items())
        else:
            for name, field in outputs.items():
                condition = layout.conditions[name][side]
                wanted: Any = condition.value
                if isinstance(wanted, str):
                    wanted = at_points(
                        on_side(place.inputs[wanted], grid, side), grid, place.points
                    )
                if isinstance(condition, Value):
                    yield field - wanted
                else:
                    yield d.derivative(field, side[0]) * (1 if side[-1] == "+" else -1) - wanted

    def term_of(self, place: Place) -> str:
        return "walls" if place.side else "residual"

    def terms(self, model: Model, batch: list[Place]) -> dict[str, Tensor]:
        terms: dict[str, Any] = {}
        with torch.enable_grad():
            for place in batch:
                size = sum(misfit.square().mean() for misfit in self.misfits(model, place))
                terms[self.term_of(place)] = terms.get(self.term_of(place), 0) + size
        return terms

    def loss(self, model: Model, batch: list[Place]) -> Tensor:
        return self.weighting(self.terms(model, batch))
