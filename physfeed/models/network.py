"""What every kind of model is: a map between named fields in physical units, on any grid."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from physfeed.models.config import ModelSettings
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.layout import Layout


class Network(nn.Module):
    """`grid` is the one that it is trained on. `scaling` holds each field's offset and scale."""

    scaling: Tensor

    def __init__(self, layout: Layout, grid: Grid, settings: ModelSettings) -> None:
        super().__init__()
        self.layout, self.grid, self.settings = layout, grid, settings
        self._rows = {name: row for row, name in enumerate([*layout.inputs, *layout.outputs])}
        self.register_buffer("scaling", torch.tensor([[0.0, 1.0]] * len(self._rows)))

    def forward(self, inputs: Fields, grid: Grid, dtype: torch.dtype = torch.float32) -> Fields:
        raise NotImplementedError

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        """The weights that are stacks of channel-to-channel matrices, with each matrix's shape."""
        raise NotImplementedError

    def _envelope(self, output: str, grid: Grid) -> Tensor:
        return self.scaling.new_ones(())

    def _base(self, inputs: Fields, grid: Grid) -> Mapping[str, Tensor | float]:
        return dict.fromkeys(self.layout.outputs, 0.0)

    def _scaled(self, name: str, field: Tensor) -> Tensor:
        offset, scale = self.scaling[self._rows[name]]
        return ((field - offset) / scale).to(self.scaling)

    def _physical(self, name: str, raw: Tensor) -> Tensor:
        offset, scale = self.scaling[self._rows[name]]
        return offset + scale * raw

    @torch.no_grad()
    def calibrate(self, fields: Fields, grid: Grid) -> None:
        """Set offsets and scales so that the core's inputs and outputs are of size one."""
        base = self._base(fields, grid)
        for name, row in self._rows.items():
            values, shape = fields[name].double(), self.scaling.new_ones(())
            if name in self.layout.outputs:
                values, shape = values - base[name], self._envelope(name, grid)
            offset = (values * shape).mean() / shape.square().mean()
            scale = ((values - offset * shape).square().mean() / shape.square().mean()).sqrt()
            varies = scale > 1e-6 * offset.abs()
            self.scaling[row] = torch.stack(
                [offset, scale if varies else offset.abs() + (offset == 0)]
            )
