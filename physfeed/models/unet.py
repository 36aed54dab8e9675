"""A small U-Net over two axes of any size, conditioned on one number for each sample."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LEVELS = 3
FEATURES = 32


class _Conv(nn.Module):
    """Its weight is a stack of channel-to-channel matrices, the layout that SOAP rotates."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, gain: float = 1.0) -> None:
        super().__init__()
        spread = gain / math.sqrt(inputs * size**2)
        self.weight = nn.Parameter(spread * torch.randn(size, size, outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, stride: int = 1) -> Tensor:
        weight = self.weight.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
        return F.conv2d(x, weight, self.bias, stride, padding=len(self.weight) // 2)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _Conv(width, width), _Conv(width, width, gain=0.3)
        self.modulation = nn.Linear(FEATURES, 2 * width)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition)[:, :, None, None].chunk(2, dim=1)
        hidden = torch.addcmul(shift, self.first(F.silu(x)), 1 + scale)
        return x + self.second(F.silu(hidden))


class UNet(nn.Module):
    """Each level halves the points along each axis, and adds `width` channels."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        widths = [width * (level + 1) for level in range(LEVELS)]
        pairs = list(pairwise(widths))
        self.embedding = nn.Linear(FEATURES, FEATURES)
        self.entry, self.exit = _Conv(inputs, width), _Conv(width, outputs, gain=0.1)
        self.encoder = nn.ModuleList(map(_Block, widths[:-1]))
        self.down = nn.ModuleList(_Conv(fine, coarse) for fine, coarse in pairs)
        self.middle = nn.ModuleList(_Block(widths[-1]) for _ in range(2))
        self.up = nn.ModuleList(_Conv(coarse, fine, size=1) for fine, coarse in pairs)
        self.decoder = nn.ModuleList(map(_Block, widths[:-1]))

    def top_decoder(self) -> list[nn.Parameter]:
        """The weights that act at full resolution on the way out."""
        return [p for part in (self.up[0], self.decoder[0], self.exit) for p in part.parameters()]

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        weights = [m.weight for m in self.modules() if isinstance(m, _Conv | nn.Linear)]
        return {weight: (weight.shape[-2], weight.shape[-1]) for weight in weights}

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        phase = level[:, None] * torch.logspace(-0.5, 1, FEATURES // 2, device=x.device)
        condition = F.silu(self.embedding(torch.cat([phase.sin(), phase.cos()], dim=1)))
        x, skips = self.entry(x.contiguous(memory_format=torch.channels_last)), []
        for block, down in zip(self.encoder, self.down, strict=True):
            skips.append(block(x, condition))
            x = down(skips[-1], stride=2)
        for block in self.middle:
            x = block(x, condition)
        for up, block, skip in reversed(list(zip(self.up, self.decoder, skips, strict=True))):
            wider = F.interpolate(up(x), skip.shape[2:], mode="bilinear", align_corners=True)
            x = block(skip + wider, condition)
        return self.exit(F.silu(x))
