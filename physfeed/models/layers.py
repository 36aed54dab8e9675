"""neuraloperator's layers as functions on points-first activations, with few passes over them."""

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from physfeed.models.spectral import as_lines, each, mix, transforms
from physfeed.numerics.products import add_linear, linear

Layer = Callable[[Tensor], Tensor]


class _Branches(torch.autograd.Function):
    """A layer's three uses of x: the skip, the first DFT, and x itself for the gate.

    Autograd would make a gradient for each and then add them. Here they accumulate in place.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, dft: Tensor) -> Any:
        ctx.save_for_backward(x, weight, dft)
        ctx.set_materialize_grads(False)
        # Detached so that it is not a view, and the caller may add to it in place.
        return as_lines(linear(x, weight, bias)).detach(), each(dft, as_lines(x)), x

    @staticmethod
    def backward(ctx: Any, of_skip: Tensor, of_spectrum: Tensor, of_x: Tensor | None) -> Any:
        x, weight, dft = ctx.saved_tensors
        of_skip = of_skip.reshape(*x.shape[:-1], -1)
        of_x = add_linear(of_x, of_skip, weight.T)
        as_lines(of_x).baddbmm_(dft.T.expand(len(of_spectrum), -1, -1), of_spectrum)
        rows = of_skip.flatten(0, -2)
        return of_x, rows.T @ x.flatten(0, -2), rows.sum(dim=0), None


def _add_gated(y: Tensor, x: Tensor, gate: Tensor) -> Tensor:
    # Broadcasting over a few channels is slow, so the gate is tiled over some points.
    tiled = gate.repeat(math.gcd(x.numel() // len(gate), 32))
    return torch.addcmul(y.reshape(-1, len(tiled)), x.view(-1, len(tiled)), tiled).view_as(x)


def _pointwise(conv: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return conv.weight[:, :, 0].to(dtype), conv.bias.to(dtype)


def mlp_of(mlp: Any, dtype: torch.dtype) -> Layer:
    first, second = (_pointwise(conv, dtype) for conv in mlp.fcs)
    return lambda x: linear(F.gelu(linear(x, *first)), *second)


def layer_of(blocks: Any, index: int, like: Tensor) -> Layer:
    """Block `index` of an FNOBlocks, with its weights made ready once for inputs like `like`."""
    dtype, conv, last = like.dtype, blocks.convs[index], index == blocks.n_layers - 1
    spectral, modes = conv.active(like.shape[2:])
    weight = spectral.to(dtype).unbind()
    skip, bias, folded = blocks.fno_skips[index].conv.weight[:, :, 0], conv.bias, None
    if blocks.use_channel_mlp:
        narrow, widen = blocks.channel_mlp[index].fcs
        first, second = _pointwise(narrow, dtype), _pointwise(widen, dtype)
        gate = blocks.channel_mlp_skips[index].weight.flatten().to(dtype)
        if last:
            # No activation comes before the MLP, so its narrowing moves ahead of the large work.
            folded, matrix = first[0], narrow.weight[:, :, 0]
            skip, bias = matrix @ skip, matrix @ bias + narrow.bias
    skip, bias = skip.to(dtype), bias.to(dtype)

    def layer(x: Tensor) -> Tensor:
        *others, (forward, inverse) = transforms(x, modes)
        y, spectrum, x = _Branches.apply(x, skip, bias, forward)
        spectrum = mix(spectrum, weight, others)
        if folded is not None:
            spectrum = F.linear(spectrum.view(-1, x.shape[-1]), folded).view(
                *spectrum.shape[:2], -1
            )
        y = y.baddbmm_(inverse.expand(len(y), -1, -1), spectrum).view(*x.shape[:-1], -1)
        if blocks.use_channel_mlp:
            hidden = y if last else linear(F.gelu(y), *first)
            y = _add_gated(linear(F.gelu(hidden), *second), x, gate)
        elif not last:
            y = F.gelu(y)  # with no MLP between them, neuraloperator's two activations meet
        return y if last else F.gelu(y)

    return layer
