"""Steady flow through a rock with two permeabilities (Li et al., arXiv 2111.03794)."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from physfeed.numerics.batches import blockwise
from physfeed.numerics.calculus import Diffusion
from physfeed.numerics.krylov import Effort, Solved, conjugate_gradient
from physfeed.numerics.poisson import solve_poisson
from physfeed.numerics.random_fields import cosine_series
from physfeed.problems import (
    Calculus,
    Conditions,
    Fields,
    Grid,
    Invariant,
    Number,
    Positive,
    Problem,
    Quantity,
    Span,
    Terms,
    Value,
)
from physfeed.problems.base import maximum_principle

# g ~ N(0, (−Δ + 9)⁻²) without its constant mode, cut off at 128 modes a side.
_SQUARES = (np.pi * np.arange(128)) ** 2
_DEVIATIONS = 1 / (_SQUARES[:, None] + _SQUARES + 9)
_DEVIATIONS[0, 0] = 0
TOLERANCE = 1e-8
BLOCK_POINTS = 2**18


def _inverse(permeability: Tensor, grid: Grid) -> Callable[[Tensor, Effort], Solved[Tensor]]:
    """Conjugate gradients on ∇·(a∇u) = f. Iterations grow as √contrast, on any grid."""
    operator, precondition = (
        Diffusion(grid, permeability),
        partial(solve_poisson, grid=grid, scale=-1),
    )
    return lambda f, effort: conjugate_gradient(operator, f, precondition, effort)


class Darcy(Problem):
    """−∇·(a∇u) = f on the unit square, with u = 0 on the edge.

    a is `high` where a Gaussian field is positive and `low` elsewhere. Its jumps fall between the
    nodes, so real samples converge more slowly than the smooth exact case does.
    """

    low: Positive = 3.0
    """The smaller permeability."""
    high: Positive = 12.0
    """The larger permeability."""
    forcing: Number = 1.0
    """The source f, the same everywhere."""

    equation = "−∇·(a∇u) = f"
    inputs = {"permeability": Quantity("1")}
    outputs = {"pressure": Quantity("1")}
    default_grid = {"x": 65, "y": 65}
    order = 2
    residual_limit = 1e-6

    @model_validator(mode="after")
    def _possible(self) -> "Darcy":
        if self.low >= self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        if self.forcing == 0:
            raise ValueError("forcing must not be 0, or every pressure is 0")
        return self

    def domain(self) -> dict[str, Span]:
        return {"x": Span("walled", 1.0), "y": Span("walled", 1.0)}

    def conditions(self) -> Conditions:
        return {"pressure": dict.fromkeys(("x-", "x+", "y-", "y+"), Value(0.0))}

    def sample(self, rng: np.random.Generator, grid: Grid) -> dict[str, np.ndarray]:
        field = cosine_series(rng, grid.axes, _DEVIATIONS)
        return {"permeability": np.where(field >= 0, self.high, self.low)}

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        """To a relative residual of 1e-8, by float32 solves of a float64 residual."""

        def block(fields: Fields) -> Fields:
            a = fields["permeability"]
            operator, inverse = Diffusion(grid, a), _inverse(a.float(), grid)
            u, left = torch.zeros_like(a), torch.ones_like(a)
            for _ in range(30):
                worst = float(left[:, 1:-1, 1:-1].square().mean(dim=(1, 2)).max().sqrt())
                if not worst > TOLERANCE:
                    break
                # What is still needed with a margin, but no more than float32 can deliver.
                reduction = max(0.3 * TOLERANCE / worst, 3e-6)
                u -= inverse(left.float(), Effort(5000, reduction)).value
                left = operator(u).add_(1)
            return {"pressure": u.mul_(self.forcing)}

        # Large grids still go a few at a time, which lets the Poisson solver sweep.
        return blockwise(block, inputs, grid.size, max(BLOCK_POINTS, 6 * grid.size))

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        flow = d.diffusion(fields["permeability"], fields["pressure"])
        return {"pressure": {"flow": flow, "forcing": self.forcing}}

    def exact(self, grid: Grid) -> Fields:
        """With −Δw = 1, any u = φ(w) and a = f / φ′(w) solve the equation."""
        x, y = grid.coordinate("x"), grid.coordinate("y")
        w = x * (1 - x) / 2 + 0 * y
        for k in (math.pi * n for n in range(1, 400, 2)):
            across = (torch.exp(-k * y) + torch.exp(-k * (1 - y))) / (1 + math.exp(-k))
            w -= 4 / k**3 * torch.sin(k * x) * across
        w *= (y > 0) & (y < 1)
        bend = 20.0  # a falls by 2.5× from the edge to the centre
        return {
            "permeability": self.high / (1 + bend * w),
            "pressure": self.forcing / self.high * (w + bend * w**2 / 2),
        }

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        return maximum_principle(fields["pressure"] * math.copysign(1, self.forcing))

    def correction(
        self, fields: Fields, residual: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        # The residual weighs an error by the permeability around it. Past a contrast of about 4,
        # it can fall tenfold while the error in the tight rock has not moved.
        tolerance = effort.tolerance * min(1, 4 * self.low / self.high)
        inverse = _inverse(fields["permeability"], grid)
        solved = inverse(residual["pressure"], Effort(effort.iterations, tolerance))
        return Solved({"pressure": solved.value}, solved.iterations, solved.converged)

    def levels(self) -> dict[str, tuple[float, float]]:
        return {"permeability": (self.low, self.high)}

    def least_diffusivity(self, inputs: Fields) -> Tensor:
        return inputs["permeability"].flatten(1).amin(dim=1)
