"""Viscous Burgers flow on a ring (Li et al., arXiv 2111.03794)."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from physfeed.numerics.batches import largest, ratio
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
# Modes below this share of a sample's largest are dropped. The time error is about as large.
NEGLIGIBLE = 1e-8


def _points_needed(spectrum: Tensor, negligible: Tensor, most: int) -> int:
    """Enough for every mode that matters in the batch, with room for fronts to steepen."""
    matters = torch.view_as_real(spectrum).abs().amax(dim=2).ge_(negligible).amax(dim=0)
    modes = int((matters * torch.arange(len(matters), device=matters.device)).max())
    return min(most, 16 * math.ceil(modes * 1.15 / 8 + 0.1))


@lru_cache(maxsize=256)
def _stepper(viscosity: float, step: float, points: int, device: torch.device) -> Etdrk4:
    def squared(spectrum: Tensor) -> Tensor:
        return torch.fft.rfft(torch.fft.irfft(spectrum, n=points, norm="forward").square_())

    waves = torch.arange(points // 2 + 1, dtype=torch.float64, device=device)
    k = 2 * math.pi * waves
    # The highest mode of an even grid is a cosine whose slope is zero at every point.
    slope = 1j * k * (2 * waves < points)
    return Etdrk4(-viscosity * k**2, -slope / (2 * points), squared, step)


class Burgers(Problem):
    """u_t + u u_x = ν u_xx on the periodic unit interval.

    Fronts are about 2ν/|u| wide and need two or three points across. A grid too coarse for them
    fails the equations or label-error gate: raise `solve_grid.x`.
    """

    viscosity: Positive = 0.01
    """ν."""
    duration: Positive = 1.0
    """The time of the last frame."""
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
        """Fourier collocation of the conservative form, with one ETDRK4 step a frame.

        Steps use only as many of the grid's modes as the flow has at that time.
        """
        start, (frames, points) = inputs["u0"][:, 0], grid.shape
        u = start.new_empty((len(start), frames, points))
        u[:, 0], spectrum = start, torch.fft.rfft(start, norm="forward")
        negligible = NEGLIGIBLE * spectrum.abs().amax(dim=1, keepdim=True)
        for frame in range(1, frames):
            if frame < 4 or frame % 4 == 0:
                size = _points_needed(spectrum, negligible, points)
                spectrum = F.pad(spectrum, (0, size // 2 + 1 - spectrum.shape[1]))
                step = _stepper(self.viscosity, grid["t"].spacing, size, start.device)
            spectrum = step(spectrum)
            u[:, frame] = torch.fft.irfft(spectrum, n=points, norm="forward")
        return {"u": u}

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
