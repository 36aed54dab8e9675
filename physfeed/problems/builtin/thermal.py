"""Steady heat flow in a square die whose edge is held at ambient temperature."""

import math

import numpy as np
import torch
from scipy.special import ndtr
from torch import Tensor

from physfeed.numerics.batches import largest, sample_count
from physfeed.numerics.krylov import Effort, Solved
from physfeed.numerics.poisson import solve_poisson
from physfeed.problems import (
    Calculus,
    Conditions,
    Fields,
    Grid,
    Invariant,
    Positive,
    Problem,
    Quantity,
    Span,
    Terms,
    Value,
)
from physfeed.problems.base import maximum_principle


class Thermal(Problem):
    """−kt ∇²T = q, with T = 0 on the edge. T is the rise above ambient.

    Power comes from 2 to 6 rectangular blocks and 1 to 3 Gaussian hot spots. It is averaged over
    each node's cell: point values would make a block's total power jump from grid to grid.
    """

    conductance: Positive = 0.075
    """Conductivity times thickness, kt, in W/K."""
    length: Positive = 0.01
    """The die's side, in m."""

    equation = "−kt ∇²T = q"
    inputs = {"power": Quantity("W/m^2")}
    outputs = {"temperature": Quantity("K")}
    default_grid = {"x": 65, "y": 65}
    order = 2
    residual_limit = 1e-6

    def domain(self) -> dict[str, Span]:
        return {"x": Span("walled", self.length), "y": Span("walled", self.length)}

    def conditions(self) -> Conditions:
        return {"temperature": dict.fromkeys(("x-", "x+", "y-", "y+"), Value(0.0))}

    def sample(self, rng: np.random.Generator, grid: Grid) -> dict[str, np.ndarray]:
        blocks, spots = rng.integers(2, 7), rng.integers(1, 4)
        sides = rng.uniform(0.1, 0.4, (2, blocks, 1))
        corners = rng.uniform(0, 1 - sides)
        centres = rng.uniform(0.15, 0.85, (2, spots, 1))
        radii = rng.uniform(0.03, 0.08, (spots, 1))
        watts = rng.uniform(0.5, 3.0, (blocks + spots, 1))

        def profiles(index: int) -> np.ndarray:
            """Each source's density along one axis: its share of a cell over the cell's width."""
            cells = grid.axes[index].intervals
            edges = (np.arange(cells + 2) - 0.5) / cells
            in_blocks = np.clip((edges - corners[index]) / sides[index], 0, 1)
            in_spots = ndtr((edges - centres[index]) / radii)
            return np.diff(np.concatenate([in_blocks, in_spots])) * (cells / self.length)

        return {"power": (watts * profiles(0)).T @ profiles(1)}

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        return {"temperature": solve_poisson(inputs["power"], grid, 1 / self.conductance)}

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        conduction = self.conductance * d.laplacian(fields["temperature"])
        return {"temperature": {"conduction": conduction, "power": fields["power"]}}

    def exact(self, grid: Grid) -> Fields:
        k = math.pi / self.length
        rise = 10 * torch.sin(k * grid.coordinate("x")) * torch.sin(2 * k * grid.coordinate("y"))
        return {"power": self.conductance * 5 * k**2 * rise, "temperature": rise}

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        heated_only = fields["power"].flatten(1).amin(dim=1) >= 0
        return maximum_principle(fields["temperature"], heated_only)

    def correction(
        self, fields: Fields, residual: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        """The ideal preconditioner, which on this problem is the solver itself."""
        delta = self.solve({"power": -residual["temperature"]}, grid)
        return Solved(delta, 1, torch.isfinite(largest(delta["temperature"])))

    def least_diffusivity(self, inputs: Fields) -> Tensor:
        return inputs["power"].new_full((sample_count(inputs),), self.conductance)
