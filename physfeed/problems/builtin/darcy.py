"""Steady flow through a rock with two permeabilities (Li et al., arXiv 2111.03794)."""

import math

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor

from physfeed.numerics.batches import blockwise, largest, ratio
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

# g ~ N(0, (−Δ + 9)⁻²) without its constant mode, cut off at 128 modes a side.
_SQUARES = (np.pi * np.arange(128)) ** 2
_DEVIATIONS = 1 / (_SQUARES[:, None] + _SQUARES + 9)
_DEVIATIONS[0, 0] = 0


def _solve(permeability: Tensor, divergence: Tensor, grid: Grid, effort: Effort) -> Solved[Tensor]:
    """Conjugate gradients on ∇·(a∇u) = divergence. Iterations grow as √contrast, on any grid."""

    def precondition(residual: Tensor) -> Tensor:
        # Only a search direction, so float32 costs no accuracy.
        return solve_poisson(residual.float(), grid).to(residual.dtype).neg_()

    return conjugate_gradient(Diffusion(grid, permeability), divergence, precondition, effort)


class Darcy(Problem):
    """−∇·(a∇u) = f on the unit square, with u = 0 on the edge.

    a is `high` where a Gaussian field is positive and `low` elsewhere. Its jumps fall between the
    nodes, so real samples converge more slowly than the smooth exact case does.
    """

    low: Positive = 3.0
    high: Positive = 12.0
    forcing: Number = 1.0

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
        # The iteration watches a smoothed residual. The plain one, wanted below 1e-8, is larger
        # by a factor that grows with the grid.
        effort = Effort(iterations=20_000, tolerance=1e-7 / max(grid.shape))

        def block(fields: Fields) -> Fields:
            a = fields["permeability"]
            return {"pressure": _solve(a, torch.full_like(a, -self.forcing), grid, effort).value}

        return blockwise(block, inputs, grid.size)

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
        driven = fields["pressure"] * math.copysign(1, self.forcing)
        against = ratio(-driven.flatten(1).amin(dim=1).clamp(max=0), largest(driven))
        return {"maximum_principle": Invariant(against, 1e-6)}

    def correction(
        self, fields: Fields, residual: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        solved = _solve(fields["permeability"], residual["pressure"], grid, effort)
        return Solved({"pressure": solved.value}, solved.iterations, solved.converged)

    def least_diffusivity(self, inputs: Fields) -> Tensor:
        return inputs["permeability"].flatten(1).amin(dim=1)
