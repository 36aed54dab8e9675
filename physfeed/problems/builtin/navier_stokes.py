"""Kolmogorov flow on a torus, in vorticity form (Li et al., arXiv 2111.03794)."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from physfeed.numerics.batches import blockwise, largest, ratio
from physfeed.numerics.calculus import wavenumbers
from physfeed.numerics.krylov import Effort, Solved
from physfeed.numerics.resampling import resampled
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
from physfeed.problems.running import stepping_grid
from physfeed.settings import Count, NonNegative

# Advection drives only waves within this share of the grid's reach. Without that margin, aliasing
# makes a coarse solve blow up.
REACH = 0.8
STABILITY = 2.8  # of a fourth-order step, for waves that only turn
BLOCK_POINTS = 2**16


class NavierStokes(Problem):
    """ω_t + u·∇ω = Δω/Re + f on a torus of side 2π, driven by f = −n cos ny.

    A start is a random flow after a burn-in. The grid needs about 12√Re points a side; a coarser
    one fails the spectrum or equations gate. The flow is chaotic, so label error grows with
    `duration`.
    """

    reynolds: Positive = 40.0
    """Re. The published data has 500."""
    wavenumber: Count = 4
    """n."""
    duration: Positive = 4.0
    """The time of the last frame."""
    burn_in: NonNegative = 10.0
    """The time that a random flow runs, on a coarse grid of its own, to become a start."""

    equation = "ω_t + u·∇ω = Δω/Re + f"
    inputs = {"start": Quantity("1", axes=("x", "y")), "forcing": Quantity("1", axes=("y",))}
    outputs = {"vorticity": Quantity("1")}
    default_grid = {"t": 17, "x": 80, "y": 80}
    order = 4
    residual_limit = 3e-2  # the solver leaves the finest waves out of advection

    def domain(self) -> dict[str, Span]:
        side = Span("periodic", 2 * math.pi)
        return {"t": Span("time", self.duration), "x": side, "y": side}

    def conditions(self) -> Conditions:
        return {"vorticity": {"t-": Value("start")}}

    def forcing(self, grid: Grid) -> Tensor:
        return -self.wavenumber * torch.cos(self.wavenumber * grid.coordinate("y"))

    def sample(self, rng: np.random.Generator, grid: Grid) -> Fields:
        start, own = _developed(self, int(rng.integers(2**63)))
        return {
            "start": resampled(start, own, grid)[0, 0],
            "forcing": self.forcing(grid).flatten(),
        }

    def longest_step(self) -> float:
        """Short enough for the equations gate to take a time derivative."""
        return 2.5 / max(self.reynolds, 40)

    def _stable_step(self, grid: Grid) -> float:
        """By the parameters and not by the flow, so that no sample depends on its batch."""
        speed = 3.4 * max(1, self.reynolds / 40) ** (1 / 3) * max(1, 4 / self.wavenumber) ** 0.5
        return STABILITY / (speed * REACH * max(grid.shape[1:]) / 2)

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        """Fourier collocation and ETDRK4, with as many steps to a frame as stability needs."""
        kx, ky = (k.to(inputs["start"].device) for k in wavenumbers(grid))
        squares, size = kx**2 + ky**2, grid.shape[1:]
        inverse = torch.where(squares > 0, 1 / squares, 0) / math.prod(size)  # saves scaling later
        to_u, to_v = 1j * ky * inverse, -1j * kx * inverse
        kept = (2 * kx / size[0]) ** 2 + (2 * ky / size[1]) ** 2 <= REACH**2
        # Basdevant's form of u·∇ω takes four transforms, where the plain one takes five.
        of_product, of_squares = ((k * kept).to(to_u) for k in (kx**2 - ky**2, kx * ky))
        substeps = math.ceil(grid["t"].spacing / self._stable_step(grid))

        def block(given: Fields) -> Fields:
            start = given["start"]
            driven = torch.fft.rfft2(given["forcing"].expand_as(start))

            def advection(spectrum: Tensor) -> Tensor:
                u, v = (
                    torch.fft.irfft2(spectrum * to, s=size, norm="forward") for to in (to_u, to_v)
                )
                rate = torch.fft.rfft2(u * v)
                torch.addcmul(driven, of_product, rate, out=rate)
                difference = v.square_().addcmul_(u, u, value=-1)
                return rate.addcmul_(of_squares, torch.fft.rfft2(difference))

            decay, dt = -squares / self.reynolds, grid["t"].spacing / substeps
            step = Etdrk4(decay, torch.ones_like(to_u), advection, dt)
            vorticity, spectrum = start.new_empty(len(start), *grid.shape), torch.fft.rfft2(start)
            vorticity[:, :1] = start
            for frame in range(1, grid["t"].points):
                for _ in range(substeps):
                    spectrum = step(spectrum)
                vorticity[:, frame] = torch.fft.irfft2(spectrum[:, 0], s=size)
            return {"vorticity": vorticity}

        return blockwise(block, inputs, math.prod(size), BLOCK_POINTS)

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        w = fields["vorticity"]
        stream = -d.inverse_laplacian(w)
        u, v = d.derivative(stream, "y"), -d.derivative(stream, "x")
        return {
            "vorticity": {
                "change": d.derivative(w, "t"),
                "advection": u * d.derivative(w, "x") + v * d.derivative(w, "y"),
                "diffusion": -d.laplacian(w) / self.reynolds,
                "forcing": -fields["forcing"],
            }
        }

    def exact(self, grid: Grid) -> Fields:
        """Taylor–Green vortices, which decay without changing shape."""
        x, y, t = map(grid.coordinate, "xyt")
        start = torch.sin(x) * torch.sin(y)
        decay = torch.exp(-2 * t / self.reynolds)
        return {"start": start, "forcing": 0 * y, "vorticity": start * decay}

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        w = fields["vorticity"]
        kx, ky = (k.to(w) for k in wavenumbers(grid))
        squares, size = kx**2 + ky**2, grid.shape[1:]
        spectrum = torch.fft.rfft2(w)
        driven = torch.fft.rfft2(fields["forcing"].expand(-1, 1, *size))
        twice = 1 + ((ky > 0) & (2 * ky < size[1]))  # most modes also stand for their mirror
        power = (spectrum.real**2 + spectrum.imag**2) * twice
        work = (spectrum * driven.conj()).real * twice - squares * power / self.reynolds

        def budget(weight: Tensor | float) -> Invariant:
            """Half of Σ weight |ω̂|² changes only by forcing and viscosity."""
            amount, rate = ((part * weight).sum(dim=(2, 3)) for part in (power / 2, work))
            gained = torch.cumulative_trapezoid(rate, dx=grid["t"].spacing)
            unexplained = amount[:, 1:] - amount[:, :1] - gained
            return Invariant(ratio(largest(unexplained), largest(amount)), 2e-2)

        outer = (2 * kx / size[0]) ** 2 + (2 * ky / size[1]) ** 2 > (0.9 * REACH) ** 2
        tail = ratio((power * outer).sum(dim=(1, 2, 3)), power.sum(dim=(1, 2, 3))).sqrt()
        return {
            "energy_budget": budget(torch.where(squares > 0, 1 / squares, 0)),
            "enstrophy_budget": budget(1.0),
            "resolved_spectrum": Invariant(tail, 3e-3, law=False),
        }

    def correction(
        self, fields: Fields, residual: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        """The solver itself: on a chaotic flow, marching costs less than Newton's method.

        Allowed one iteration, it solves nothing, and only sums the residual over time.
        """
        w, steps = fields["vorticity"], stepping_grid(self, grid)
        if effort.iterations == 1:
            delta = residual["vorticity"].cumsum(dim=1) * grid["t"].spacing
            return Solved({"vorticity": delta}, 1, largest(delta) == 0)
        inputs = {"start": w[:, :1].double(), "forcing": fields["forcing"].double()}
        delta = w - steps.restrict(self.solve(inputs, steps)["vorticity"], grid).to(w)
        return Solved({"vorticity": delta}, 1, torch.isfinite(largest(delta)))


@lru_cache(maxsize=256)
def _developed(problem: NavierStokes, seed: int) -> tuple[Tensor, Grid]:
    """A start and its own grid, which depends on the parameters alone. So it is one function."""
    side = 8 * math.ceil(max(0.6 * math.sqrt(problem.reynolds), problem.wavenumber))
    domain = problem.domain() | {"t": Span("time", problem.burn_in)}
    grid = Grid.over(domain, {"t": 2, "x": side, "y": side})
    squares = sum(k**2 for k in wavenumbers(grid)) + torch.zeros(())
    noise = torch.from_numpy(np.random.default_rng(seed).standard_normal((1, 1, side, side)))
    start = torch.fft.irfft2(torch.fft.rfft2(noise) * torch.exp(-squares / 12) * squares.sqrt())
    inputs = {"start": start * 3 / start.std(), "forcing": problem.forcing(grid)}
    if not problem.burn_in:
        return inputs["start"], grid
    return problem.solve(inputs, grid)["vorticity"][:, 1:], grid
