"""Exponential time stepping for u' = Lu + N(u), with L diagonal (Cox and Matthews, 2002)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def _phi(z: Tensor, order: int) -> Tensor:
    """φₙ(z) = Σ zᵏ / (k + n)!, by its series near zero, where the closed form cancels."""
    series = sum(z**k * (1 / math.factorial(k + order)) for k in range(20))
    head = sum(z**k / math.factorial(k) for k in range(order))
    return torch.where(z.abs() < 1, series, (torch.exp(z) - head) / z**order)


class Etdrk4:
    """Fourth-order steps. The nonlinear term is `factor * nonlinear(u)`."""

    def __init__(
        self, linear: Tensor, factor: Tensor, nonlinear: Callable[[Tensor], Tensor], step: float
    ) -> None:
        z = linear * step
        first, second, third = (_phi(z, order) for order in (1, 2, 3))
        self._nonlinear = nonlinear
        self._half_decay, self._decay = torch.exp(z / 2).to(factor), torch.exp(z).to(factor)
        self._half = factor * step / 2 * _phi(z / 2, 1)
        self._start = factor * step * (first - 3 * second + 4 * third)
        self._middle = factor * step * 2 * (second - 2 * third)
        self._end = factor * step * (4 * third - second)

    def __call__(self, u: Tensor) -> Tensor:
        decayed, at_start = self._half_decay * u, self._nonlinear(u)
        a = torch.addcmul(decayed, self._half, at_start)
        at_a = self._nonlinear(a)
        at_b = self._nonlinear(decayed.addcmul_(self._half, at_a))
        result = (self._decay * u).addcmul_(self._start, at_start)
        result.addcmul_(self._middle, at_a.add_(at_b))
        c = a.mul_(self._half_decay).addcmul_(self._half, at_start.sub_(at_b, alpha=2), value=-1)
        return result.addcmul_(self._end, self._nonlinear(c))
