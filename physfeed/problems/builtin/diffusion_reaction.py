"""FitzHugh–Nagumo patterns in a closed box (PDEBench, arXiv 2210.07182, Appendix H)."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from physfeed.numerics.batches import blockwise
from physfeed.numerics.modes import modes_of
from physfeed.numerics.stepping import Etdrk4
from physfeed.problems import (
    Calculus,
    Conditions,
    Fields,
    Gradient,
    Grid,
    Number,
    Positive,
    Problem,
    Quantity,
    Span,
    Terms,
    Value,
    smooth_field,
)

SIDE = 2.0
_MODES = 28  # of the reference solution


class DiffusionReaction(Problem):
    """u_t = Du Δu + u − u³ − k − v and v_t = Dv Δv + u − v on a square of side 2, with no flux.

    The start is a smooth random field. PDEBench's is white noise, which has no limit as the grid
    is refined. Fronts grow about √Du wide, so a coarse grid fails the label-error gate.
    """

    activator_diffusivity: Positive = 1e-3
    """Du."""
    inhibitor_diffusivity: Positive = 5e-3
    """Dv."""
    offset: Number = 5e-3
    """k."""
    duration: Positive = 5.0
    """The time of the last frame."""

    equation = "u_t = Du Δu + u − u³ − k − v, v_t = Dv Δv + u − v"
    inputs = {"u0": Quantity("1", axes=("x", "y")), "v0": Quantity("1", axes=("x", "y"))}
    outputs = {"u": Quantity("1"), "v": Quantity("1")}
    default_grid = {"t": 11, "x": 65, "y": 65}
    order = 2

    def domain(self) -> dict[str, Span]:
        return {
            "t": Span("time", self.duration),
            "x": Span("walled", SIDE),
            "y": Span("walled", SIDE),
        }

    def conditions(self) -> Conditions:
        closed = dict.fromkeys(("x-", "x+", "y-", "y+"), Gradient(0.0))
        return {"u": {"t-": Value("u0"), **closed}, "v": {"t-": Value("v0"), **closed}}

    def sample(self, rng: np.random.Generator, grid: Grid) -> dict[str, np.ndarray]:
        return {name: 0.3 * smooth_field(rng, grid, modes=12) for name in ("u0", "v0")}

    def longest_step(self) -> float:
        return min(0.125, 1e-3 / max(self.activator_diffusivity, self.inhibitor_diffusivity))

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        """Five-point diffusion, made diagonal by cosine modes, with one ETDRK4 step a frame."""
        modes = modes_of(grid, frozenset())
        diffusivities = [self.activator_diffusivity, self.inhibitor_diffusivity]
        decay = -torch.cat([d * modes.eigenvalues for d in diffusivities], dim=1)
        constant = modes.analyse(torch.full((1, *grid.shape[1:]), self.offset, dtype=torch.float64))

        def reaction(state: Tensor) -> Tensor:
            shared = state[:, 0] - state[:, 1]
            cubed = modes.analyse(modes.synthesise(state[:, 0]) ** 3)
            return torch.stack([shared - cubed - constant, shared], dim=1)

        step = Etdrk4(decay, torch.ones_like(decay), reaction, grid["t"].spacing)

        def block(fields: Fields) -> Fields:
            frames = [torch.cat([fields["u0"], fields["v0"]], dim=1)]
            state = modes.analyse(frames[0])
            for _ in range(grid["t"].intervals):
                state = step(state)
                frames.append(modes.synthesise(state))
            return dict(zip("uv", torch.stack(frames, dim=2).unbind(1), strict=True))

        return blockwise(block, inputs, decay.numel())

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        u, v = fields["u"], fields["v"]
        return {
            "u": {
                "change": d.derivative(u, "t"),
                "diffusion": -self.activator_diffusivity * d.laplacian(u),
                "reaction": u**3 + self.offset + v - u,
            },
            "v": {
                "change": d.derivative(v, "t"),
                "diffusion": -self.inhibitor_diffusivity * d.laplacian(v),
                "reaction": v - u,
            },
        }

    def exact(self, grid: Grid) -> Fields:
        """With no closed form to use, a spectral solution that shares no code with `solve`."""
        series = _reference(self)(grid["t"].coordinates.numpy()).T.reshape(-1, 2, _MODES, _MODES)
        x, y = (np.cos(np.pi * np.outer(np.arange(_MODES), axis.fractions)) for axis in grid.space)
        u, v = torch.from_numpy(x.T @ series @ y)[None].unbind(2)
        return {"u0": u[:, :1], "v0": v[:, :1], "u": u, "v": v}


@lru_cache(maxsize=4)
def _reference(problem: DiffusionReaction) -> Callable[[np.ndarray], np.ndarray]:
    """Cosine amplitudes against time, by collocation and an adaptive Runge–Kutta method."""
    import scipy.integrate  # slow to import, and only the gate needs it

    waves = np.cos(np.pi * np.outer(np.arange(_MODES), (np.arange(_MODES) + 0.5) / _MODES))
    inverse, squares = np.linalg.inv(waves), (math.pi * np.arange(_MODES) / SIDE) ** 2
    laplacian = -squares[:, None] - squares

    def slope(t: float, flat: np.ndarray) -> np.ndarray:
        u, v = flat.reshape(2, _MODES, _MODES)
        sink = inverse.T @ ((waves.T @ u @ waves) ** 3 + problem.offset) @ inverse
        du = problem.activator_diffusivity * laplacian * u + u - sink - v
        return np.ravel([du, problem.inhibitor_diffusivity * laplacian * v + u - v])

    start = np.zeros((2, _MODES, _MODES))
    start[0, 2, 1], start[1, 1, 3] = 0.2, 0.1
    span = (0, problem.duration)
    return scipy.integrate.solve_ivp(
        slope, span, start.ravel(), "DOP853", dense_output=True, rtol=1e-9, atol=1e-11
    ).sol
