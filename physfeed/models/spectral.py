"""The spectral convolution as real matrix products.

A layer keeps few modes, so truncated DFT matrices beat full FFTs, and they run in bfloat16.
Activations are laid out (last axis, …, first axis, sample, channel). Each transform then reads
one leading axis, and the spectrum arrives grouped by mode with no transposes on the way.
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
    return x.permute(*range(x.ndim - 1, 1, -1), 0, 1).contiguous()


def to_samples_first(x: Tensor) -> Tensor:
    return x.permute(-2, -1, *range(x.ndim - 3, -1, -1))


def _frequencies(modes: int, halved: bool) -> range:
    return range(modes // 2 + 1) if halved else range(-(modes // 2), (modes + 1) // 2)


@lru_cache(maxsize=256)
def _matrices(
    points: int, modes: int, halved: bool, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """A truncated DFT and its inverse. Spectra are indexed (frequency, real or imaginary).

    The halved axis is transformed first, from real values. The others read (part, point).
    """
    k = torch.tensor(_frequencies(modes, halved), dtype=torch.float64)
    phase = torch.outer(k, torch.arange(points, dtype=torch.float64)) * (2 * math.pi / points)
    cos, sin = phase.cos(), phase.sin()
    if halved:
        waves = torch.stack([cos, -sin], dim=1)
        # Every frequency but 0 and the Nyquist one also stands for its negative.
        inverse = waves * torch.where((2 * k) % points == 0, 1.0, 2.0)[:, None, None]
    else:
        waves = torch.stack([torch.cat([cos, sin], 1), torch.cat([-sin, cos], 1)], dim=1)
        inverse = waves
    forward, inverse = waves.flatten(0, 1) / points, inverse.flatten(0, 1).T.contiguous()
    return forward.to(device, dtype), inverse.to(device, dtype)


def _each(matrix: Tensor, blocks: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(blocks), -1, -1), blocks)


def convolve(x: Tensor, weight: Tensor, modes: Sequence[int], onto: Tensor) -> Tensor:
    """onto + the convolution of x. `weight` is (real or imaginary, *frequencies, in, out)."""
    shape, (samples, channels) = x.shape[:-2], x.shape[-2:]
    (forward, inverse), *others = (
        _matrices(points, count, axis == 0, x.dtype, x.device)
        for axis, (points, count) in enumerate(zip(shape, modes, strict=True))
    )
    z, blocks = forward @ x.reshape(shape[0], -1), [len(forward) // 2]
    for matrix, _ in others:
        z = _each(matrix, z.view(blocks[-1], matrix.shape[1], -1))
        blocks.append(blocks[-1] * len(matrix) // 2)

    z = z.view(-1, 2, samples, channels)
    times_i = z.flip(1) * z.new_tensor([-1, 1]).view(2, 1, 1)
    real, imaginary = weight.to(x.dtype).flatten(1, -3).unbind()
    z = torch.baddbmm(z.flatten(1, 2) @ real, times_i.flatten(1, 2), imaginary)

    for (_, matrix), count in zip(reversed(others), reversed(blocks[:-1]), strict=True):
        z = _each(matrix, z.view(count, matrix.shape[1], -1))
    result = torch.addmm(onto.reshape(shape[0], -1), inverse, z.view(inverse.shape[1], -1))
    return result.view(onto.shape)


def from_neuralop(weight: Tensor) -> Tensor:
    """From complex (in, out, *frequencies) to the layout that `convolve` reads."""
    parts = torch.view_as_real(weight)
    return parts.permute(*range(parts.ndim - 1, 1, -1), 0, 1)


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
        """Where the lowest `modes` lie in the weights, for each axis in neuraloperator's order."""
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
                rows = self.weight.movedim(len(modes) - axis, 0)
            else:
                rows = self.weight.factors[2 + axis]
            rows[: window.start] = 0
            rows[window.stop :] = 0

    def add_to(self, onto: Tensor, x: Tensor) -> Tensor:
        """onto + the convolution of x without its bias, in the points-first layout."""
        modes = tuple(map(min, self.modes, reversed(x.shape[:-2])))
        weight = self.dense_weight()
        if modes != self.max_modes:
            weight = weight[(slice(None), *reversed(self._window(modes)))]
        return convolve(x, weight, modes[::-1], onto)

    def forward(self, x: Tensor, output_shape: Sequence[int] | None = None) -> Tensor:
        x = to_points_first(self.transform(x, output_shape))
        return to_samples_first(self.add_to(self.bias.expand(*x.shape[:-1], -1), x))

    def transform(self, x: Tensor, output_shape: Sequence[int] | None = None) -> Tensor:
        if output_shape is not None:
            raise NotImplementedError("give the input on the grid that the output should have")
        return x
