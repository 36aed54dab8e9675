"""A network between named fields in physical units, on any grid over the problem's domain."""

import copy
import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from physfeed.models.config import ModelSettings, mode_counts
from physfeed.models.fno import FastFNO
from physfeed.models.gradient_head import integrated
from physfeed.numerics.batches import sample_count
from physfeed.numerics.grid import Axis, Fields, Grid, on_side
from physfeed.problems.layout import Layout

# An axis that is not periodic is extended by about this share, to keep its two ends apart.
PADDING = 1 / 8


def _closed(field: Tensor, grid: Grid, periods: Mapping[str, int]) -> Tensor:
    """Pad with a ramp back to the near end.

    A jump would lie half a cell from the wall, a different place on each grid, and the model
    would carry over to other grids several times worse.
    """
    for axis in grid.axes:
        dim, period = grid.dim(axis.name), periods[axis.name]
        if field.shape[dim] not in (1, period):
            far, near = (on_side(field, grid, axis.name + end) for end in "+-")
            ramp = torch.arange(1, period - axis.intervals) / (period - axis.intervals)
            padding = torch.lerp(far, near, grid.along(axis.name, ramp).to(field))
            field = torch.cat([field, padding], dim)
    return field


class Operator(nn.Module):
    """`encode`, then `core`, then `decode`. `grid` is the one that it is trained on."""

    scaling: Tensor

    def __init__(self, layout: Layout, grid: Grid, settings: ModelSettings) -> None:
        super().__init__()
        self.layout, self.grid, self.settings = layout, grid, settings
        modes = mode_counts(settings.modes, grid)
        self.core = FastFNO(
            # A mode that the grid cannot hold would never be trained, and would act on finer ones.
            [min(n, self._period(axis)) for n, axis in zip(modes, grid.axes, strict=True)],
            len(layout.inputs) + 2 * len(grid.axes),
            len(layout.outputs) * (1 + len(grid.space) * settings.gradient_head),
            settings.width,
            settings.layers,
            settings.channel_mlp,
            "Tucker" if settings.kind == "tfno" else None,
            settings.rank,
        )
        self._rows = {name: row for row, name in enumerate([*layout.inputs, *layout.outputs])}
        self.register_buffer("scaling", torch.tensor([[0.0, 1.0]] * len(self._rows)))

    def _period(self, axis: Axis) -> int:
        """Points that the core sees along an axis: the same physical length on every grid."""
        if axis.kind == "periodic":
            return axis.points
        trained = self.grid[axis.name].intervals
        padded = 2 * math.ceil(trained * (1 + PADDING) / 2)
        return max(axis.points, round(axis.intervals * padded / trained))

    def _envelope(self, output: str, grid: Grid) -> Tensor:
        """Positive, but exactly zero on each side where the output is given."""
        envelope = torch.ones((1, *grid.shape), dtype=torch.float64)
        held = self.layout.held_sides(output) if self.settings.walls == "hard" else []
        for side in held:
            s = grid.along(side[:-1], grid[side[:-1]].fractions)
            envelope *= (
                s if side == "t-" else torch.sin(math.pi / 2 * (s if side[-1] == "-" else 1 - s))
            )
            on_side(envelope, grid, side).zero_()
        return envelope.to(self.scaling)

    def _base(self, inputs: Fields, grid: Grid) -> Mapping[str, Tensor | float]:
        if self.settings.walls == "hard":
            return self.layout.first_guess(inputs, grid)
        return dict.fromkeys(self.layout.outputs, 0.0)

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

    def encode(self, inputs: Fields, grid: Grid) -> Tensor:
        """Scaled inputs and positions, on the padded domain, as (sample, channel, *axes)."""
        periods = {axis.name: self._period(axis) for axis in grid.axes}
        channels = []
        for name in self.layout.inputs:
            offset, scale = self.scaling[self._rows[name]]
            channels.append(((inputs[name] - offset) / scale).to(self.scaling))
        for name, period in periods.items():
            angle = grid.along(name, torch.arange(period) * (2 * math.pi / period)).to(self.scaling)
            channels += [angle.sin(), angle.cos()]
        shape = (sample_count(inputs), *periods.values())
        return torch.stack([_closed(c, grid, periods).expand(shape) for c in channels], dim=1)

    def decode(self, raw: Tensor, inputs: Fields, grid: Grid) -> Fields:
        raw = raw.to(self.scaling)
        if self.settings.gradient_head:
            raw = integrated(raw, grid)
        raw = raw[tuple(map(slice, (None, None, *grid.shape)))]
        base, outputs = self._base(inputs, grid), {}
        for channel, name in enumerate(self.layout.outputs):
            offset, scale = self.scaling[self._rows[name]]
            outputs[name] = base[name] + self._envelope(name, grid) * (
                offset + scale * raw[:, channel]
            )
        return outputs

    def forward(self, inputs: Fields, grid: Grid, dtype: torch.dtype = torch.float32) -> Fields:
        return self.decode(self.core(self.encode(inputs, grid).to(dtype)), inputs, grid)

    def limit_modes(self, modes: int | Mapping[str, int]) -> None:
        self.core.limit_modes(list(map(min, mode_counts(modes, self.grid), self.core.n_modes)))

    def to_neuralop(self) -> "Operator":
        """A copy whose `core` is a stock `neuralop.models.FNO`."""
        return copy.deepcopy(self, {id(self.core): self.core.to_neuralop()})
