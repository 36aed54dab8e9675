"""A cooling fin: a heated plate on a sink, which loses heat through its faces and its tip."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg
import torch

from physfeed import problems as pf


def stiffness(points: int, spacing: float) -> sp.csr_matrix:
    """−d²/dx² with no flux at either end."""
    matrix = sp.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(points, points), format="lil")
    matrix[0, 1] = matrix[-1, -2] = -2.0  # the point beyond a wall mirrors the one inside
    return matrix.tocsr() / spacing**2


class Fin(pf.Problem):
    length: pf.Positive = 2.0
    width: pf.Positive = 1.0
    tip_gradient: pf.Number = -0.5  # outward, so a negative one draws heat out

    equation = "−∇²T + h T = q"
    inputs = {"heating": pf.Quantity("K/cm²"), "cooling": pf.Quantity("1/cm²", axes=())}
    outputs = {"temperature": pf.Quantity("K")}
    default_grid = {"x": 33, "y": 17}
    order = 2
    residual_limit = 1e-6  # `solve` and `equations` share a stencil

    def domain(self) -> dict[str, pf.Span]:
        return {"x": pf.Span("walled", self.length), "y": pf.Span("walled", self.width)}

    def conditions(self) -> pf.Conditions:
        return {
            "temperature": {
                "x-": pf.Value(0.0),
                "x+": pf.Gradient(self.tip_gradient),
                "y-": pf.Gradient(0.0),
                "y+": pf.Gradient(0.0),
            }
        }

    def sample(self, rng: np.random.Generator, grid: pf.Grid) -> dict[str, Any]:
        return {"heating": 4 + 2 * pf.smooth_field(rng, grid), "cooling": rng.uniform(1, 4)}

    def equations(self, fields: pf.Fields, d: pf.Calculus) -> pf.Terms:
        temperature = fields["temperature"]
        return {
            "temperature": {
                "conduction": -d.laplacian(temperature),
                "cooling": fields["cooling"] * temperature,
                "heating": -fields["heating"],
            }
        }

    def solve(self, inputs: pf.Fields, grid: pf.Grid) -> dict[str, Any]:
        x, y = grid["x"], grid["y"]
        # The base is held at 0, so its row of points is left out of the unknowns.
        along = stiffness(x.points, x.spacing)[1:, 1:]
        conduction = sp.kronsum(stiffness(y.points, y.spacing), along, format="csc")
        identity = sp.identity(conduction.shape[0], format="csc")
        load = inputs["heating"].numpy()[:, 1:].copy()
        load[:, -1] += 2 * self.tip_gradient / x.spacing  # what the tip's mirror point adds
        temperature = np.zeros((len(load), *grid.shape))
        for i, cooling in enumerate(inputs["cooling"].flatten().tolist()):
            flat = scipy.sparse.linalg.spsolve(conduction + cooling * identity, load[i].ravel())
            temperature[i, 1:] = flat.reshape(load[i].shape)
        return {"temperature": temperature}

    def exact(self, grid: pf.Grid) -> dict[str, Any]:
        x, y = grid.coordinate("x"), grid.coordinate("y")
        kx, ky, cooling = math.pi / (2 * self.length), math.pi / self.width, 2.0
        # The wave is flat at the tip and the edges, so the ramp alone meets the tip's gradient.
        wave = torch.sin(kx * x) * torch.cos(ky * y)
        temperature = wave + self.tip_gradient * x
        heating = (kx**2 + ky**2) * wave + cooling * temperature
        return {"heating": heating, "cooling": cooling, "temperature": temperature}
