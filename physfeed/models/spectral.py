"""The spectral convolution as real matrix products.

A layer keeps few modes, so truncated DFT matrices beat full FFTs, and they run in bfloat16.
Activations are laid out (*axes, sample, channel). Each transform then reads contiguous blocks,
and the spectrum arrives grouped by mode with no transposes on the way.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from tltorch import FactorizedTensor
from torch import Tensor, nn


def to_points_first(x: Tensor) -> Tensor:
    """From neuraloperator's (sample, channel, *axes)."""
    return x.movedim((0, 1), (-2, -1)).contiguous()


def to_samples_first(x: Tensor) -> Tensor:
    return x.movedim((-2, -1), (0, 1))


def _frequencies(modes: int, halved: bool) -> range:
    return range(modes // 2 + 1) if halved else range(-(modes // 2), (modes + 1) // 2)


@lru_cache(maxsize=256)
def _matrices(
    points: int, modes: int, halved: bool, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """A truncated DFT and its inverse. Spectra are indexed (real or imaginary, frequency).

    The last axis is halved, and transformed first, from real values. The others read (point, part).
    """
    k = torch.tensor(_frequencies(modes, halved), dtype=torch.float64)
    phase = torch.outer(k, torch.arange(points, dtype=torch.float64)) * (2 * math.pi / points)
    cos, sin = phase.cos(), phase.sin()
    if halved:
        waves = torch.stack([cos, -sin])
        # Every frequency but 0 and the Nyquist one also stands for its negative.
        inverse = waves * torch.where((2 * k) % points == 0, 1.0, 2.0)[:, None]
    else:
        waves = torch.stack([torch.stack([cos, sin], 2), torch.stack([-sin, cos], 2)]).flatten(2)
        inverse = waves
    forward, inverse = waves.flatten(0, 1) / points, inverse.flatten(0, 1).T.contiguous()
    return forward.to(device, dtype), inverse.to(device, dtype)


def each(matrix: Tensor, blocks: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(blocks), -1, -1), blocks)


def as_lines(x: Tensor) -> Tensor:
    """An activation as (line, point along the last axis, sample and channel)."""
    return x.reshape(-1, x.shape[-3], x.shape[-2] * x.shape[-1])


def transforms(x: Tensor, modes: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
    """The DFT and its inverse for each axis of an activation."""
    return [
        _matrices(x.shape[axis], count, axis == len(modes) - 1, x.dtype, x.device)
        for axis, count in enumerate(modes)
    ]


def mix(z: Tensor, weight: Sequence[Tensor], others: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The convolution between the last axis's transform and its inverse, where tensors are small.

    `weight` is a real and an imaginary part, each (mode, in, out).
    """
    (real, imaginary), rows, blocks = weight, z.shape[1], [len(z)]
    for forward, _ in reversed(others):
        blocks.append(blocks[-1] * 2 // forward.shape[1])
        z = each(forward, z.view(blocks[-1], forward.shape[1], -1))

    re, im = z.view(2, len(real), -1, real.shape[1]).unbind()
    z = torch.bmm(torch.cat([re, im], 1), real).baddbmm_(torch.cat([-im, re], 1), imaginary)
    z = z.unflatten(1, (2, -1)).transpose(0, 1)

    for _, inverse in others:
        z = each(inverse, z.reshape(blocks.pop(), inverse.shape[1], -1))
    return z.reshape(blocks.pop(), rows, -1)


def convolve(x: Tensor, weight: Sequence[Tensor], modes: Sequence[int]) -> Tensor:
    *others, (forward, inverse) = transforms(x, modes)
    return each(inverse, mix(each(forward, as_lines(x)), weight, others)).view(*x.shape[:-1], -1)


def from_neuralop(weight: Tensor) -> Tensor:
    """From complex (in, out, *frequencies) to real (part, *frequencies, in, out)."""
    return torch.view_as_real(weight).movedim((-1, 0, 1), (0, -2, -1))


class MatrixConv(nn.Module):
    """A `conv_module` for neuraloperator's FNO: its SpectralConv, but right on odd sizes too."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        n_modes: Sequence[int],
        factorization: str | None = None,
        rank: float = 1.0,
        **unused: Any,
    ) -> None:
        super().__init__()
        self.max_modes = self.modes = tuple(n_modes)
        # A tenth of neuraloperator's start. A strong random filter takes many steps to unlearn.
        deviation = 0.1 * math.sqrt(2 / (in_channels + out_channels))
        shape = (in_channels, out_channels, *n_modes[:-1], n_modes[-1] // 2 + 1)
        self.weight: Any
        if factorization is None:
            dense = torch.empty(shape, dtype=torch.cfloat).normal_(0, deviation)
            self.weight = nn.Parameter(from_neuralop(dense).contiguous())
        else:
            self.weight = FactorizedTensor.new(
                shape, rank=rank, factorization=factorization, dtype=torch.cfloat
            )
            self.weight.normal_(0, deviation)
        self.bias = nn.Parameter(deviation * torch.randn(out_channels))

    def _window(self, modes: Sequence[int]) -> list[slice]:
        """Where the lowest `modes` lie in the weights, along each axis."""
        windows = []
        for axis, (kept, most) in enumerate(zip(modes, self.max_modes, strict=True)):
            inner, outer = (_frequencies(n, axis == len(modes) - 1) for n in (kept, most))
            windows.append(slice(inner.start - outer.start, inner.stop - outer.start))
        return windows

    def dense_weight(self) -> Tensor:
        if isinstance(self.weight, nn.Parameter):
            return self.weight
        return from_neuralop(self.weight.to_tensor())

    @torch.no_grad()
    def limit_modes(self, modes: Sequence[int]) -> None:
        """Use only the lowest modes. The rest are zeroed, so growing leaves the output as it is."""
        self.modes = tuple(modes)
        for axis, window in enumerate(self._window(modes)):
            if isinstance(self.weight, nn.Parameter):
                rows = self.weight.movedim(1 + axis, 0)
            else:
                rows = self.weight.factors[2 + axis]
            rows[: window.start] = 0
            rows[window.stop :] = 0

    @torch.no_grad()
    def energy(self, modes: Sequence[int]) -> float:
        """The sum of the squared weights of the lowest modes."""
        return float(self.dense_weight()[(slice(None), *self._window(modes))].square().sum())

    def active(self, sizes: Sequence[int]) -> tuple[Tensor, tuple[int, ...]]:
        """The weights in use on a grid, as (part, mode, in, out), and their modes."""
        modes = tuple(map(min, self.modes, sizes))
        weight = self.dense_weight()
        if modes != self.max_modes:
            weight = weight[(slice(None), *self._window(modes))]
        return weight.flatten(1, -3), modes

    def forward(self, x: Tensor, output_shape: Sequence[int] | None = None) -> Tensor:
        weight, modes = self.active(self.transform(x, output_shape).shape[2:])
        return to_samples_first(convolve(to_points_first(x), weight.unbind(), modes) + self.bias)

    def transform(self, x: Tensor, output_shape: Sequence[int] | None = None) -> Tensor:
        if output_shape is not None:
            raise NotImplementedError("give the input on the grid that the output should have")
        return x
