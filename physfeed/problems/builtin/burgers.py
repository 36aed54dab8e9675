"""Viscous Burgers flow on a ring (Li et al., arXiv 2111.03794)."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from physfeed.numerics.batches import blockwise, largest, ratio
from physfeed.numerics.calculus import wavenumbers
from physfeed.numerics.random_fields import fourier_series
from physfeed.numerics.stepping import Etdrk4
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

_SHIFTED = (2 * np.pi * np.arange(1, 129)) ** 2 + 25
_DEVIATIONS = {"smooth": 625 / _SHIFTED**2, "rough": 25 / _SHIFTED}


class Burgers(Problem):
    """u_t + u u_x = ν u_xx on the periodic unit interval.

    Fronts are about 2ν/|u| wide and need two or three points across. A grid too coarse for them
    fails the equations or label-error gate: raise `solve_grid.x`.
    """

    viscosity: Positive = 0.01
    duration: Positive = 1.0
    start: Literal["smooth", "rough"] = "smooth"
    """The published data is `smooth` (deviation 0.21). The paper's text gives `rough` (0.59)."""

    equation = "u_t + u u_x = ν u_xx"
    inputs = {"u0": Quantity("1", axes=("x",))}
    outputs = {"u": Quantity("1")}
    default_grid = {"t": 101, "x": 128}
    order = 4

    def domain(self) -> dict[str, Span]:
        return {"t": Span("time", self.duration), "x": Span("periodic", 1.0)}

    def conditions(self) -> Conditions:
        return {"u": {"t-": Value("u0")}}

    def sample(self, rng: np.random.Generator, grid: Grid) -> dict[str, np.ndarray]:
        return {"u0": fourier_series(rng, grid["x"], _DEVIATIONS[self.start])}

    def longest_step(self) -> float:
        """Follow the fastest front, ν/U², and the decay of the waves that carry the start."""
        speed = 4.5 * math.sqrt(2 * np.sum(_DEVIATIONS[self.start] ** 2))
        return min(self.viscosity / speed**2, 1e-3 / self.viscosity)

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        """Fourier collocation of the conservative form, with one ETDRK4 step a frame."""
        frames, points = grid.shape
        k = wavenumbers(grid["x"]).to(inputs["u0"].device)

        def squared(spectrum: Tensor) -> Tensor:
            return torch.fft.rfft(torch.fft.irfft(spectrum, n=points).square_())

        # The highest mode of an even grid is a cosine whose slope is zero at every point.
        slope = 1j * k * (2 * torch.arange(len(k), device=k.device) < points)
        step = Etdrk4(-self.viscosity * k**2, -slope / 2, squared, grid["t"].spacing)

        def block(fields: Fields) -> Fields:
            now = fields["u0"][:, 0]
            u, spectrum = now.new_empty((len(now), frames, points)), torch.fft.rfft(now)
            u[:, 0] = now
            for frame in range(1, frames):
                spectrum = step(spectrum, torch.fft.rfft(now * now))
                u[:, frame] = now = torch.fft.irfft(spectrum, n=points)
            return {"u": u}

        return blockwise(block, inputs, points)

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        u = fields["u"]
        return {
            "u": {
                "change": d.derivative(u, "t"),
                "advection": d.derivative(u * u / 2, "x"),
                "diffusion": -self.viscosity * d.laplacian(u),
            }
        }

    def exact(self, grid: Grid) -> Fields:
        """The Cole–Hopf transform of a decaying cosine, carried along by a steady stream."""
        k, stream = 2 * math.pi, 0.1
        t = grid.coordinate("t")
        phase = k * (grid.coordinate("x") - stream * t)
        height = 0.7 * torch.exp(-self.viscosity * k**2 * t)
        wave = 2 * self.viscosity * k * height * torch.sin(phase) / (1 + height * torch.cos(phase))
        return {"u0": stream + wave[:, :1], "u": stream + wave}

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        u = fields["u"]
        mean, size = u.mean(dim=2), torch.linalg.vector_norm(u, dim=2) / math.sqrt(u.shape[2])
        gain = size.diff(dim=1).clamp(min=0)
        return {
            "momentum": Invariant(ratio(largest(mean - mean[:, :1]), size[:, 0]), 1e-2),
            "energy_decay": Invariant(ratio(largest(gain), size[:, 0]), 1e-2),
        }
