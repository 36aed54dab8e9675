"""The Laplacian's eigenbasis on a grid."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import scipy.fft
import torch
from torch import Tensor

from physfeed.numerics.grid import Axis, Grid
from physfeed.numerics.products import along

# Beyond this many points an FFT beats a product with the basis.
_MATRIX_POINTS = {torch.float32: 160, torch.float64: 64}
# The same where the intervals are prime, as with 128 points, which slows an FFT about fivefold.
_PRIME_MATRIX_POINTS = 512


class AxisModes:
    """Eigenvectors of −d²/dx² along one axis, whose ends are held at zero or let nothing through.

    They are those of the three-point stencil between walls, and spectral on a periodic axis.
    """

    def __init__(self, axis: Axis, held: tuple[bool, bool]) -> None:
        self.axis, self.held = axis, held
        index = torch.arange(axis.points, dtype=torch.float64)
        if axis.kind == "periodic":
            self._half_waves = 2 * torch.minimum(index, axis.points - index)
            self.eigenvalues = (math.pi * self._half_waves / axis.length) ** 2
        else:
            self._half_waves = index[: axis.points - sum(held)] + sum(held) / 2
            angle = math.pi * self._half_waves / (2 * axis.intervals)
            self.eigenvalues = (2 * torch.sin(angle) / axis.spacing) ** 2
        self._prime = all(axis.intervals % k for k in range(2, math.isqrt(axis.intervals) + 1))
        self._matrices: dict[tuple[torch.dtype, torch.device], tuple[Tensor, Tensor]] = {}

    def analyse(self, field: Tensor, dim: int) -> Tensor:
        if self.axis.kind == "periodic":
            return _hartley(field, dim)
        if self._by_fft(field, held=False):
            return _cosine_transform(field, dim, scipy.fft.dct)
        if self._by_fft(field, held=True):
            return _sine_transform(field.narrow(dim, 1, self.axis.points - 2), dim)
        return along(self._pair(field)[0], field, dim)

    def synthesise(self, amplitudes: Tensor, dim: int) -> Tensor:
        if self.axis.kind == "periodic":
            return _hartley(amplitudes, dim)
        if self._by_fft(amplitudes, held=False):
            return _cosine_transform(amplitudes, dim, scipy.fft.idct)
        if self._by_fft(amplitudes, held=True):
            wall = torch.zeros_like(amplitudes.narrow(dim, 0, 1))
            field = torch.cat([wall, amplitudes, wall], dim)
            inside = field.narrow(dim, 1, self.axis.points - 2)
            result = _sine_transform(inside, dim, overwrite=True)
            if result.data_ptr() != inside.data_ptr():  # SciPy may work in place, but need not
                inside.copy_(result)
            return field
        return along(self._pair(amplitudes)[1], amplitudes, dim)

    def _by_fft(self, field: Tensor, held: bool) -> bool:
        most = _PRIME_MATRIX_POINTS if self._prime else _MATRIX_POINTS[field.dtype]
        return field.is_cpu and self.axis.points > most and self.held == (held, held)

    def _pair(self, like: Tensor) -> tuple[Tensor, Tensor]:
        key = (like.dtype, like.device)
        if key not in self._matrices:
            phase = math.pi * torch.outer(self._half_waves, self.axis.fractions)
            vectors = torch.sin(phase) if self.held[0] else torch.cos(phase)
            if self.held[1]:
                vectors[:, -1] = 0
            cells = torch.ones(self.axis.points, dtype=torch.float64)
            cells[[0, -1]] = 0.5
            vectors /= (vectors**2 @ cells).sqrt()[:, None]
            self._matrices[key] = (vectors * cells).to(like), vectors.T.contiguous().to(like)
        return self._matrices[key]


def _sine_transform(inside: Tensor, dim: int, overwrite: bool = False) -> Tensor:
    values = scipy.fft.dst(inside.numpy(), type=1, axis=dim, norm="ortho", overwrite_x=overwrite)
    return torch.from_numpy(values)


def _cosine_transform(field: Tensor, dim: int, transform: Callable[..., Any]) -> Tensor:
    return torch.from_numpy(transform(field.numpy(), type=1, axis=dim))


def _hartley(field: Tensor, dim: int) -> Tensor:
    """A real Fourier basis, and its own inverse."""
    spectrum = torch.fft.fft(field, dim=dim, norm="ortho")
    return spectrum.real - spectrum.imag


class Modes:
    """The eigenbasis of −Δ over all space axes. `held` names the sides that are held at zero."""

    def __init__(self, grid: Grid, held: frozenset[str]) -> None:
        self.axes = {
            grid.dim(a.name): AxisModes(a, (f"{a.name}-" in held, f"{a.name}+" in held))
            for a in grid.space
        }
        parts = [grid.along(m.axis.name, m.eigenvalues) for m in self.axes.values()]
        self.eigenvalues = sum(parts[1:], parts[0])

    def analyse(self, field: Tensor) -> Tensor:
        for dim, modes in reversed(self.axes.items()):
            field = modes.analyse(field, dim)
        return field

    def synthesise(self, amplitudes: Tensor) -> Tensor:
        for dim, modes in self.axes.items():
            amplitudes = modes.synthesise(amplitudes, dim)
        return amplitudes


@lru_cache(maxsize=16)
def modes_of(grid: Grid, held: frozenset[str]) -> Modes:
    return Modes(grid, held)
