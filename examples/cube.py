"""A nonlinear problem in 3-D. It has no `solve`, so physfeed uses Newton's method."""

import math
from typing import Any

import numpy as np
import torch

from physfeed import problems as pf


class Cube(pf.Problem):
    strength: pf.Positive = 60.0  # enough to make u³ rival the diffusion

    equation = "−Δu + u³ = f"
    inputs = {"f": pf.Quantity("1")}
    outputs = {"u": pf.Quantity("1")}
    default_grid = {"x": 17, "y": 17, "z": 17}
    order = 2
    residual_limit = 1e-6  # Newton's method solves these very equations

    def domain(self) -> dict[str, pf.Span]:
        return {axis: pf.Span("walled", 1.0) for axis in "xyz"}

    def conditions(self) -> pf.Conditions:
        return {"u": {axis + end: pf.Value(0.0) for axis in "xyz" for end in "-+"}}

    def sample(self, rng: np.random.Generator, grid: pf.Grid) -> dict[str, Any]:
        # Few modes, because 17 points resolve only long waves.
        return {"f": self.strength * (1 + pf.smooth_field(rng, grid, modes=3))}

    def equations(self, fields: pf.Fields, d: pf.Calculus) -> pf.Terms:
        u = fields["u"]
        return {"u": {"diffusion": -d.laplacian(u), "reaction": u**3, "source": -fields["f"]}}

    def exact(self, grid: pf.Grid) -> dict[str, Any]:
        x, y, z = (torch.sin(math.pi * grid.coordinate(axis)) for axis in "xyz")
        u = 3 * x * y * z  # large, so that a wrong cubic term would show
        return {"f": 3 * math.pi**2 * u + u**3, "u": u}
