"""A heated plate in plane stress, clamped and held at ambient temperature along its edge."""

import math
from functools import partial

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from physfeed.numerics.batches import blockwise, norm, ratio, relative_l2
from physfeed.numerics.calculus import Diffusion
from physfeed.numerics.krylov import Effort, conjugate_gradient
from physfeed.numerics.poisson import solve_poisson
from physfeed.problems import (
    Calculus,
    Conditions,
    Fields,
    Grid,
    Invariant,
    Number,
    Problem,
    Quantity,
    Span,
    Terms,
    Value,
    smooth_field,
)
from physfeed.problems.base import maximum_principle

HEAT, LOAD = 12.0, 4.0
TOLERANCE, SWEEPS = 1e-9, 60


class Thermoelastic(Problem):
    """−∇·(k∇T) = q and ∇·σ + f = 0 on the unit square, with T = 0 and u = 0 on the edge.

    σ = μ(∇u + ∇uᵀ) + (λ ∇·u − cT) I in plane stress, and k = exp(−c ∇·u): heat stretches the plate,
    and a stretched plate conducts less. Everything is scaled to order one, with λ + 2μ = 1. At
    c = 0, heat and stretching are two separate linear problems.
    """

    coupling: Number = Field(1.0, ge=0, le=1.5)
    """c. Beyond 1.5, some plates heat up without limit."""
    poisson_ratio: Number = Field(0.3, ge=0, lt=0.5)
    """ν, which gives λ = ν and μ = (1 − ν) / 2."""

    equation = "−∇·(k∇T) = q, ∇·σ + f = 0"
    inputs = {"heat": Quantity("1"), "load_x": Quantity("1"), "load_y": Quantity("1")}
    outputs = {"temperature": Quantity("1"), "u_x": Quantity("1"), "u_y": Quantity("1")}
    default_grid = {"x": 33, "y": 33}
    order = 2
    residual_limit = 1e-6

    @property
    def _shear(self) -> float:
        return (1 - self.poisson_ratio) / 2

    def domain(self) -> dict[str, Span]:
        return {"x": Span("walled", 1.0), "y": Span("walled", 1.0)}

    def conditions(self) -> Conditions:
        held = dict.fromkeys(("x-", "x+", "y-", "y+"), Value(0.0))
        return dict.fromkeys(self.outputs, held)

    def sample(self, rng: np.random.Generator, grid: Grid) -> dict[str, np.ndarray]:
        heat, load_x, load_y = (smooth_field(rng, grid) for _ in range(3))
        return {
            "heat": HEAT / (1 + np.exp(-2 * heat)),
            "load_x": LOAD * load_x,
            "load_y": LOAD * load_y,
        }

    def _conductivity(self, u_x: Tensor, u_y: Tensor, d: Calculus) -> Tensor:
        return torch.exp(-self.coupling * (d.derivative(u_x, "x") + d.derivative(u_y, "y")))

    def _stiffness(self, own: Tensor, other: Tensor, axes: str, d: Calculus) -> Tensor:
        """∇·σ along axes[0], without its thermal part."""
        along, across = axes[0], axes[1]
        mixed = d.derivative(d.derivative(other, across), along)
        bending = d.derivative(own, along, 2) + self._shear * d.derivative(own, across, 2)
        return bending + (1 - self._shear) * mixed

    def solve(self, inputs: Fields, grid: Grid) -> Fields:
        """Heat and stretching in turn, each by conjugate gradients, until neither moves."""
        inverse, rough = partial(solve_poisson, grid=grid, scale=-1), Effort(100, 0.03)

        def block(given: Fields) -> Fields:
            heat, load = given["heat"], torch.stack([given["load_x"], given["load_y"]], dim=1)
            d, rise, u = Calculus(grid, heat), torch.zeros_like(heat), torch.zeros_like(load)

            def stiffness(v: Tensor) -> Tensor:
                x, y = v.unbind(1)
                return torch.stack(
                    [self._stiffness(x, y, "xy", d), self._stiffness(y, x, "yx", d)], 1
                )

            def each_inverse(v: Tensor) -> Tensor:
                return inverse(v.flatten(0, 1)).view_as(v)

            for _ in range(SWEEPS):
                conduction = Diffusion(grid, self._conductivity(u[:, 0], u[:, 1], d))
                cooled = conjugate_gradient(
                    conduction, conduction(rise) + heat, inverse, rough
                ).value
                rise = rise - cooled
                thermal = torch.stack([d.derivative(rise, "x"), d.derivative(rise, "y")], dim=1)
                left = stiffness(u) + load - self.coupling * thermal
                before, u = u, u - conjugate_gradient(stiffness, left, each_inverse, rough).value
                moved = torch.maximum(relative_l2(before, u), ratio(norm(cooled), norm(rise)))
                if not (moved > TOLERANCE).any():
                    break
            return {"temperature": rise, "u_x": u[:, 0], "u_y": u[:, 1]}

        return blockwise(block, inputs, 2 * grid.size)

    def equations(self, fields: Fields, d: Calculus) -> Terms:
        rise, u_x, u_y = (fields[name] for name in self.outputs)
        conduction = d.diffusion(self._conductivity(u_x, u_y, d), rise)
        return {
            "temperature": {"conduction": conduction, "heat": fields["heat"]},
            **{
                f"u_{axes[0]}": {
                    "stiffness": self._stiffness(own, other, axes, d),
                    "expansion": -self.coupling * d.derivative(rise, axes[0]),
                    "load": fields[f"load_{axes[0]}"],
                }
                for own, other, axes in ((u_x, u_y, "xy"), (u_y, u_x, "yx"))
            },
        }

    def exact(self, grid: Grid) -> Fields:
        """With w = sin πx sin πy: T = w / 2 and u = (a w, b w), and the inputs that they need."""
        a, b, c, mu, pi = 0.08, -0.05, self.coupling, self._shear, math.pi
        x, y = pi * grid.coordinate("x"), pi * grid.coordinate("y")
        w, w_x, w_y = x.sin() * y.sin(), pi * x.cos() * y.sin(), pi * x.sin() * y.cos()
        w_xx, w_xy = -(pi**2) * w, pi**2 * x.cos() * y.cos()
        swell_x, swell_y = a * w_xx + b * w_xy, a * w_xy + b * w_xx
        k = torch.exp(-c * (a * w_x + b * w_y))
        return {
            "heat": -k * (2 * w_xx - c * (swell_x * w_x + swell_y * w_y)) / 2,
            "load_x": c * w_x / 2 - 2 * mu * a * w_xx - (1 - mu) * swell_x,
            "load_y": c * w_y / 2 - 2 * mu * b * w_xx - (1 - mu) * swell_y,
            "temperature": w / 2,
            "u_x": a * w,
            "u_y": b * w,
        }

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        heated_only = fields["heat"].flatten(1).amin(dim=1) >= 0
        return maximum_principle(fields["temperature"], heated_only)
