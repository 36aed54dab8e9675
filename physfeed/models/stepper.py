"""A one-step model: an operator from one frame to the next, applied again and again."""

from collections.abc import Callable

import torch
from torch import Tensor

from physfeed.models.config import ModelSettings
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.numerics.batches import joined
from physfeed.numerics.grid import Fields, Grid, on_side
from physfeed.problems.layout import Layout, Quantity, Value
from physfeed.problems.windows import DEGREE, cut, first_state, lasting_inputs, window_grid

DRAWS = "dropout draws"  # no field can have this name
# From a state, the inputs over one step, that step's grid and its number, to the frames after.
Advance = Callable[[Fields, Fields, Grid, int], Fields]


def _shapes(frames: int) -> Tensor:
    """By frame and term. The first term alone gives the step's end; the others vanish there."""
    s = torch.arange(1, frames + 1) / frames
    return torch.stack([s, *(s * (1 - s) * (2 * s - 1) ** k for k in range(DEGREE - 1))], dim=1)


def frame_layout(layout: Layout, inputs: list[str], outputs: dict[str, str]) -> Layout:
    """A steady layout over the same space. Each output is zero where the field it names is held."""
    walls = {
        name: {side: Value(0.0) for side in layout.held_sides(field) if side != "t-"}
        for name, field in outputs.items()
    }
    return Layout(
        domain={name: span for name, span in layout.domain.items() if name != "t"},
        inputs=dict.fromkeys(inputs, Quantity("1")),
        outputs=dict.fromkeys(outputs, Quantity("1")),
        conditions=walls,
    )


class Stepper(Network):
    """Dropout is on where the inputs hold DRAWS, uniform numbers shaped as by `draws`."""

    def __init__(self, layout: Layout, grid: Grid, settings: ModelSettings) -> None:
        super().__init__(layout, grid, settings)
        self._lasting = lasting_inputs(layout)
        self.seen_names = [f"state_{name}" for name in layout.outputs]
        for name in self._lasting:
            self.seen_names += [f"before_{name}", f"after_{name}"][: 1 + self._varies(name)]
        terms = {f"term{k}_{name}": name for name in layout.outputs for k in range(DEGREE)}
        inner = frame_layout(layout, self.seen_names, terms)
        self.operator = Operator(inner, Grid(grid.space), settings)

    def _varies(self, name: str) -> bool:
        return "t" in self.layout.axes_of(name)

    def draws(self, generator: torch.Generator, samples: int, steps: int) -> Tensor:
        shape = (samples, steps, self.settings.layers, self.settings.width)
        return torch.rand(shape, generator=generator)

    def _masks(self, uniform: Tensor) -> Tensor:
        """Both kinds have a mean of one, and the same variance."""
        rate = self.settings.dropout
        if self.settings.dropout_kind == "bernoulli":
            return (uniform >= rate) / (1 - rate)
        return 1 + (rate / (1 - rate)) ** 0.5 * torch.special.ndtri(uniform.clamp(min=1e-7))

    def seen(self, state: Fields, inputs: Fields) -> Fields:
        """What the operator is given, with no time axis. `inputs` cover one step."""
        fields = [state[name][:, 0] for name in self.layout.outputs]
        for name in self._lasting:
            fields += [inputs[name][:, 0], inputs[name][:, -1]][: 1 + self._varies(name)]
        return dict(zip(self.seen_names, torch.broadcast_tensors(*fields), strict=True))

    def step(
        self, state: Fields, inputs: Fields, grid: Grid, dtype: torch.dtype = torch.float32
    ) -> Fields:
        """The frames after `state` on a grid that spans one step."""
        masks = self._masks(inputs[DRAWS][:, 0]) if DRAWS in inputs else None
        space = Grid(grid.space)
        terms = self.operator(self.seen(state, inputs), space, dtype, masks)
        shapes, frames = _shapes(grid["t"].intervals).to(self.scaling), {}
        for name, before in state.items():
            stacked = torch.stack([terms[f"term{k}_{name}"] for k in range(DEGREE)], dim=1)
            frames[name] = before + (shapes @ stacked.flatten(2)).unflatten(2, space.shape)
            for side, value in self.layout.held_values(name, inputs, grid):
                if side != "t-":
                    varies = torch.is_tensor(value) and value.shape[1] > 1
                    on_side(frames[name], grid, side)[...] = value[:, 1:] if varies else value
        return frames

    def march(self, inputs: Fields, grid: Grid, advance: Advance) -> Fields:
        """Every frame of `grid`, whose frames may be closer than the model's steps."""
        frames = round(self.grid["t"].spacing / grid["t"].spacing)
        steps = grid["t"].intervals // frames
        one = window_grid(grid, frames)
        given = {name: inputs[name] for name in self.layout.inputs}
        state = first_state(self.layout, inputs, grid)
        parts = [{name: field.to(self.scaling) for name, field in state.items()}]
        for step in range(steps):
            now = cut(given, step * frames, frames)
            if DRAWS in inputs:
                now[DRAWS] = inputs[DRAWS][:, step : step + 1]
            state = {name: field[:, -1:] for name, field in parts[-1].items()}
            parts.append(advance(state, now, one, step))
        return {name: torch.cat([part[name] for part in parts], dim=1) for name in state}

    def forward(self, inputs: Fields, grid: Grid, dtype: torch.dtype = torch.float32) -> Fields:
        return self.march(
            inputs, grid, lambda state, now, one, _: self.step(state, now, one, dtype)
        )

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        return self.operator.channel_maps()

    def calibrate(self, fields: Fields, grid: Grid) -> None:
        """Every pair of frames counts as a sample."""
        seen, changes = [], []
        for step in range(grid["t"].intervals):
            pair = cut(fields, step, 1)
            seen.append(self.seen({name: pair[name] for name in self.layout.outputs}, pair))
            changes.append(
                {
                    f"term{k}_{name}": pair[name][:, 1] - pair[name][:, 0]
                    for name in self.layout.outputs
                    for k in range(DEGREE)
                }
            )
        self.operator.calibrate(joined(seen) | joined(changes), Grid(grid.space))
