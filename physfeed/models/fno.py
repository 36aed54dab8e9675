"""neuraloperator's FNO and TFNO, with a faster forward pass and a way back to the stock class."""

import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from physfeed.models.layers import layer_of, mlp_of
from physfeed.models.spectral import (
    MatrixConv,
    convolve,
    from_neuralop,
    to_points_first,
    to_samples_first,
)

with warnings.catch_warnings():  # importing it changes the process's warning filters
    from neuralop.models import FNO

# On a CPU, samples go through in groups of about this many bytes a layer, to stay in cache.
GROUP_BYTES = 2**22


def _mend_odd_sizes(conv: Any, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
    """The stock convolution shifts its spectrum wrongly when an axis but the last is odd."""
    if not any(size % 2 for size in output.shape[2:-1]):
        return output
    x, weight = to_points_first(arguments[0]), from_neuralop(conv.weight.to_tensor())
    modes = [*weight.shape[1:-3], 2 * weight.shape[-3] - 2]
    if any(count > points for count, points in zip(modes, x.shape, strict=False)):
        raise ValueError("on a grid of odd size, the stock FNO needs more points than modes")
    return to_samples_first(convolve(x, weight.flatten(1, -3).unbind(), modes)) + conv.bias


class FastFNO(FNO):
    """Takes (sample, channel, *axes), and computes in the dtype of its input."""

    def __init__(
        self,
        n_modes: Sequence[int],
        in_channels: int,
        out_channels: int,
        hidden_channels: int,
        n_layers: int = 4,
        use_channel_mlp: bool = True,
        factorization: str | None = None,
        rank: float = 1.0,
    ) -> None:
        arguments = {
            "n_modes": tuple(n_modes),
            "in_channels": in_channels,
            "out_channels": out_channels,
            "hidden_channels": hidden_channels,
            "n_layers": n_layers,
            "use_channel_mlp": use_channel_mlp,
            "factorization": factorization,
            "rank": rank,
            "positional_embedding": None,  # its i/N is wrong between walls; callers add their own
        }
        super().__init__(conv_module=MatrixConv, **arguments)
        self._arguments = arguments

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Tensors only. The base class adds a function, which no safe format can hold."""
        return nn.Module.state_dict(self, *args, **kwargs)

    def forward(self, x: Tensor, masks: Tensor | None = None) -> Tensor:
        """`masks` is (sample, layer, channel), and multiplies each layer's output."""
        lifting, projection = (mlp_of(part, x.dtype) for part in (self.lifting, self.projection))
        layers = [layer_of(self.fno_blocks, index, x) for index in range(self.n_layers)]
        sample_bytes = math.prod(x.shape[2:]) * self.hidden_channels * x.element_size()
        groups = math.ceil(len(x) * sample_bytes / GROUP_BYTES) if x.is_cpu else 1
        outputs = []
        for number, group in enumerate(x.chunk(groups)):
            hidden = lifting(to_points_first(group))
            for index, layer in enumerate(layers):
                hidden = layer(hidden)
                if masks is not None:
                    hidden = hidden * masks.chunk(groups)[number][:, index]
            outputs.append(to_samples_first(projection(hidden)))
        return torch.cat(outputs)

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        """The weights that are stacks of channel-to-channel matrices, with each matrix's shape."""
        pointwise = [m.weight for m in self.modules() if isinstance(m, nn.Conv1d)]
        spectral = [c.weight for c in self.fno_blocks.convs if isinstance(c.weight, nn.Parameter)]
        return {
            **{weight: (weight.shape[0], weight.shape[1]) for weight in pointwise},
            **{weight: (weight.shape[-2], weight.shape[-1]) for weight in spectral},
        }

    def limit_modes(self, modes: Sequence[int]) -> None:
        for conv in self.fno_blocks.convs:
            conv.limit_modes(modes)

    @torch.no_grad()
    def to_neuralop(self) -> FNO:
        """A stock `neuralop.models.FNO` with a copy of these weights."""
        with torch.random.fork_rng(devices=[]):
            stock = FNO(**self._arguments)
        shared = {k: v for k, v in self.state_dict().items() if ".convs." not in k}
        nn.Module.load_state_dict(stock, shared, strict=False)
        for theirs, ours in zip(stock.fno_blocks.convs, self.fno_blocks.convs, strict=True):
            if isinstance(ours.weight, nn.Parameter):
                from_neuralop(theirs.weight.to_tensor()).copy_(ours.weight)
            else:
                theirs.weight = copy.deepcopy(ours.weight)
            theirs.bias.copy_(ours.bias.view_as(theirs.bias))
            theirs.register_forward_hook(_mend_odd_sizes)
        return stock.to(self.projection.fcs[0].weight.device)
