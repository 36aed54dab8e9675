"""Networks of a point's coordinates: a PINN for one instance, and a DeepONet for many."""

import itertools
import math

import torch
from torch import Tensor, nn

from physfeed.models.config import ModelSettings
from physfeed.models.network import Network
from physfeed.numerics.batches import sample_count
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.layout import Layout


class _Dense(nn.Module):
    """It also takes a copy of its weights for each row, which gives each row's own gradient."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_normal_(torch.empty(inputs, outputs)))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-1, 1) / math.sqrt(inputs))

    def forward(self, x: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            return torch.addmm(self.bias, x, self.weight)
        return torch.bmm(x[:, None], self.weight)[:, 0] + self.bias


class _Mlp(nn.Module):
    """`gated` blends two encodings of the input in each layer (Wang et al., arXiv 2103.10974)."""

    def __init__(self, inputs: int, outputs: int, settings: ModelSettings, gated: bool) -> None:
        super().__init__()
        sizes = [inputs, *[settings.width] * settings.layers]
        self.hidden = nn.ModuleList(itertools.starmap(_Dense, itertools.pairwise(sizes)))
        self.gates = nn.ModuleList(_Dense(inputs, settings.width) for _ in range(2 * gated))
        self.last = _Dense(settings.width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        ends = [gate(x).tanh() for gate in self.gates]
        span = ends[1] - ends[0] if ends else None
        for layer in self.hidden:
            x = layer(x).tanh()
            if span is not None:
                x = torch.addcmul(ends[0], x, span)
        return self.last(x)


class CoordinateNetwork(Network):
    """A trunk of the coordinates. A DeepONet weighs its outputs by a branch of the inputs."""

    def __init__(self, layout: Layout, grid: Grid, settings: ModelSettings) -> None:
        super().__init__(layout, grid, settings)
        deep = settings.kind == "deeponet"
        size = len(layout.outputs) * (settings.width if deep else 1)
        features = self._features({axis.name: torch.zeros(1) for axis in grid.axes}).shape[1]
        sensors = sum(math.prod(grid[a].points for a in layout.axes_of(n)) for n in layout.inputs)
        self.trunk = _Mlp(features, size, settings, gated=deep)
        self.branch = _Mlp(sensors, size, settings, gated=True) if deep else None

    def _features(self, points: Fields) -> Tensor:
        features = []
        for axis in self.grid.axes:
            x = points[axis.name]
            if self.settings.raw_coordinates:
                features.append(x)
            elif axis.kind == "periodic":
                angle = x * (2 * math.pi / axis.length)
                features += [angle.sin(), angle.cos()]
            else:
                features.append(x * (2 / axis.length) - 1)
        return torch.stack(features, dim=1)

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        layers = (layer for layer in self.modules() if isinstance(layer, _Dense))
        # A sensor layer's basis would cost more than the rest of a step.
        shapes = {layer.weight: (layer.weight.shape[0], layer.weight.shape[1]) for layer in layers}
        return {weight: shape for weight, shape in shapes.items() if max(shape) <= 256}

    def forward(self, inputs: Fields, where: Grid | Fields, dtype: object = None) -> Fields:
        """On a grid, or as (sample, point) at a list of each coordinate, with inputs on `grid`."""
        if isinstance(where, Grid):
            lines = [axis.coordinates.to(self.scaling) for axis in where.axes]
            mesh = (x.flatten() for x in torch.meshgrid(*lines, indexing="ij"))
            sensed = {n: where.interpolate(inputs[n], self.grid) for n in self.layout.inputs}
            flat = self.forward(sensed, dict(zip(where.names, mesh, strict=True)))
            return {name: field.unflatten(1, where.shape) for name, field in flat.items()}
        count = len(self.layout.outputs)
        basis = self.trunk(self._features(where)).unflatten(1, (count, -1))
        if self.branch is None:
            raw = basis[:, :, 0].T[:, None].expand(-1, sample_count(inputs), -1)
        else:
            sensors = torch.cat(
                [self._scaled(n, inputs[n]).flatten(1) for n in self.layout.inputs], 1
            )
            weights = self.branch(sensors).unflatten(1, (count, -1)) / math.sqrt(basis.shape[2])
            raw = weights.transpose(0, 1) @ basis.permute(1, 2, 0)
        return {n: self._physical(n, raw[i]) for i, n in enumerate(self.layout.outputs)}
