"""One sine wave carried round a ring (Krishnapriyan et al., arXiv 2109.01050)."""

import math

import numpy as np
import torch

from physfeed.numerics.batches import largest, ratio
from physfeed.numerics.krylov import Effort, Solved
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


class Convection(Problem):
    """u_t + β u_x = 0 on the periodic interval [0, 2π), from u0 = sin x to t = 1.

    It is a single instance, for a `pinn`. From about β = 20 on, plain training ends near u = 0.
    """

    beta: Positive = 30.0
    """The speed β."""

    equation = "u_t + β u_x = 0"
    inputs = {"u0": Quantity("1", axes=("x",))}
    outputs = {"u": Quantity("1")}
    default_grid = {"t": 100, "x": 256}
    order = 2
    single_instance = True

    def domain(self) -> dict[str, Span]:
        return {"t": Span("time", 1.0), "x": Span("periodic", 2 * math.pi)}

    def conditions(self) -> Conditions:
        return {"u": {"t-": Value("u0")}}

    def sample(self, rng: np.random.Generator, grid: Grid) -> dict[str, np.ndarray]:
        return {"u0": np.sin(grid["x"].coordinates.numpy())}

    def longest_step(self) -> float:
        """The solver is exact at any step. The equations gate differences it in time."""
        return 0.25 / self.beta

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        """Turns each Fourier mode by its own phase."""
        spectrum = torch.fft.rfft(inputs["u0"])
        phase = self.beta * grid.coordinate("t") * torch.arange(spectrum.shape[-1])
        turned = spectrum * torch.exp(-1j * phase).to(spectrum)
        return {"u": torch.fft.irfft(turned, n=grid["x"].points)}

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        u = fields["u"]
        return {
            "u": {"change": d.derivative(u, "t"), "advection": self.beta * d.derivative(u, "x")}
        }

    def exact(self, grid: Grid) -> Fields:
        phase = grid.coordinate("x") - self.beta * grid.coordinate("t")
        wave = torch.cos(phase) + 0.3 * torch.sin(2 * phase)
        return {"u0": wave[:, :1], "u": wave}

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        energy = fields["u"].square().mean(dim=2)
        return {"energy": Invariant(ratio(largest(energy - energy[:, :1]), energy[:, 0]), 1e-5)}

    def correction(
        self, fields: Fields, residual: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        """The solver itself. A `pinn` never uses it: only the error estimate does."""
        delta = fields["u"] - self.solve(fields, grid)["u"]
        return Solved({"u": delta}, 1, torch.isfinite(largest(delta)))
