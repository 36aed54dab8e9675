"""The neural operator: an FNO core, with padding, positions and walls around it."""

import copy
import math
from collections.abc import Mapping

import torch
from torch import Tensor

from physfeed.models.config import ModelSettings, mode_counts
from physfeed.models.fno import FastFNO
from physfeed.models.gradient_head import integrated
from physfeed.models.network import Network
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


class Operator(Network):
    """`encode`, then `core`, then `decode`."""

    def __init__(self, layout: Layout, grid: Grid, settings: ModelSettings) -> None:
        super().__init__(layout, grid, settings)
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
        held = self.layout.held_sides(output) if self.settings.hard_walls else []
        for side in held:
            s = grid.along(side[:-1], grid[side[:-1]].fractions)
            envelope *= (
                s if side == "t-" else torch.sin(math.pi / 2 * (s if side[-1] == "-" else 1 - s))
            )
            on_side(envelope, grid, side).zero_()
        return envelope.to(self.scaling)

    def _base(self, inputs: Fields, grid: Grid) -> Mapping[str, Tensor | float]:
        if self.settings.hard_walls:
            return self.layout.first_guess(inputs, grid)
        return super()._base(inputs, grid)

    def encode(self, inputs: Fields, grid: Grid) -> Tensor:
        """Scaled inputs and positions, on the padded domain, as (sample, channel, *axes)."""
        periods = {axis.name: self._period(axis) for axis in grid.axes}
        channels = [self._scaled(name, inputs[name]) for name in self.layout.inputs]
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
        base = self._base(inputs, grid)
        return {
            name: base[name] + self._envelope(name, grid) * self._physical(name, raw[:, channel])
            for channel, name in enumerate(self.layout.outputs)
        }

    def forward(
        self,
        inputs: Fields,
        grid: Grid,
        dtype: torch.dtype = torch.float32,
        masks: Tensor | None = None,
    ) -> Fields:
        image = self.encode(inputs, grid).to(dtype)
        raw = self.core(image) if masks is None else self.core(image, masks.to(image))
        return self.decode(raw, inputs, grid)

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        return self.core.channel_maps()

    def limit_modes(self, modes: int | Mapping[str, int]) -> None:
        self.core.limit_modes(self._held(modes))

    def _held(self, modes: int | Mapping[str, int]) -> list[int]:
        return list(map(min, mode_counts(modes, self.grid), self.core.n_modes))

    def energy_within(self, modes: Mapping[str, int]) -> float:
        """The least share, over the layers, of the spectral weights' energy in these modes."""
        convs = self.core.fno_blocks.convs
        return min(conv.energy(self._held(modes)) / conv.energy(conv.modes) for conv in convs)

    def to_neuralop(self) -> "Operator":
        """A copy whose `core` is a stock `neuralop.models.FNO`."""
        return copy.deepcopy(self, {id(self.core): self.core.to_neuralop()})
