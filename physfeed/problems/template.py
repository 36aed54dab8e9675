"""A problem of your own. In a study, name it as `problem: FILE.py:CLASS`."""

import math
from typing import Any

import numpy as np
import scipy.linalg
import torch

from physfeed import problems as pf


class Template(pf.Problem):
    # Physical parameters. A study sets them under `parameters:`.
    diffusivity: pf.Positive = 0.05
    decay: pf.Positive = 2.0

    equation = "−D u_xx + k u = s"
    inputs = {"source": pf.Quantity("1/s")}
    outputs = {"u": pf.Quantity("1")}
    default_grid = {"x": 65}
    order = 2  # halving the spacing must cut the solver's error by 2**order

    def domain(self) -> dict[str, pf.Span]:
        # Axes are x, y and z ("walled" or "periodic"), and t ("time").
        return {"x": pf.Span("walled", 1.0)}

    def conditions(self) -> pf.Conditions:
        # Each wall takes a Value or an outward Gradient. With time, "t-" is the start.
        return {"u": {"x-": pf.Value(0.0), "x+": pf.Value(0.0)}}

    def sample(self, rng: np.random.Generator, grid: pf.Grid) -> dict[str, Any]:
        # One sample's inputs. Draw the same numbers on any grid, so that it is one function.
        return {"source": 1 + pf.smooth_field(rng, grid)}

    def solve(self, inputs: pf.Fields, grid: pf.Grid) -> dict[str, Any]:
        # A batch, shaped (sample, x). Use NumPy, torch or your own program, or delete this
        # method to have the equations solved by Newton's method.
        source = inputs["source"].numpy()
        link = self.diffusivity / grid["x"].spacing ** 2
        bands = np.array([[-link], [2 * link + self.decay], [-link]]) * np.ones(grid.size - 2)
        u = np.zeros_like(source)
        u[:, 1:-1] = scipy.linalg.solve_banded((1, 1), bands, source[:, 1:-1].T).T
        return {"u": u}

    def equations(self, fields: pf.Fields, d: pf.Calculus) -> pf.Terms:
        # For each output, terms that sum to zero. Use torch here: it is differentiated.
        u = fields["u"]
        return {
            "u": {
                "diffusion": -self.diffusivity * d.laplacian(u),
                "decay": self.decay * u,
                "source": -fields["source"],
            }
        }

    def exact(self, grid: pf.Grid) -> dict[str, Any]:
        # Inputs and outputs of one smooth case that you know without the solver.
        u = torch.sin(math.pi * grid.coordinate("x"))
        return {"source": (self.diffusivity * math.pi**2 + self.decay) * u, "u": u}
