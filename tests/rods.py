"""Transient problems that a one-step model finds awkward."""

import torch

from physfeed import problems as pf


class Rod(pf.Problem):
    """It starts cold, and one end's temperature varies in time."""

    duration: pf.Positive = 1.0

    equation = "u_t = 0.05 u_xx"
    inputs = {"end": pf.Quantity("K", axes=("t",))}
    outputs = {"u": pf.Quantity("K")}
    default_grid = {"t": 13, "x": 17}
    order = 2

    def domain(self):
        return {"t": pf.Span("time", self.duration), "x": pf.Span("walled", 1.0)}

    def conditions(self):
        return {"u": {"t-": pf.Value(0.0), "x-": pf.Value("end"), "x+": pf.Value(0.0)}}

    def sample(self, rng, grid):
        return {"end": rng.uniform(0.5, 2) * torch.sin(rng.uniform(1, 4) * grid["t"].coordinates)}

    def equations(self, fields, d):
        u = fields["u"]
        return {"u": {"change": d.derivative(u, "t"), "diffusion": -0.05 * d.laplacian(u)}}


class Clocked(Rod):
    def equations(self, fields, d):
        return {"u": super().equations(fields, d)["u"] | {"heater": d.coordinate("t")}}
