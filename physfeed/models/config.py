from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from physfeed.errors import PhysfeedError
from physfeed.numerics.grid import Grid
from physfeed.settings import Count, Positive, Settings

ModeCount = Annotated[Count, Field(ge=2, le=1024)]


class ModelSettings(Settings):
    kind: Literal["fno", "tfno"] = Field("fno", description="`tfno` has Tucker-factored weights.")
    modes: ModeCount | dict[str, ModeCount] = Field(
        16,
        description="Fourier modes, both signs counted as in neuraloperator: one number, or one "
        "for each axis.",
    )
    width: Count = Field(32, ge=2, le=1024, description="Channels in each layer.")
    layers: Count = Field(4, le=64, description="Fourier layers.")
    rank: Positive = Field(0.25, le=1, description="For `tfno`, the share of weights to keep.")
    channel_mlp: bool = Field(True, description="Keep the MLP that follows each layer.")
    gradient_head: bool = Field(
        True,
        description="Also predict each output's gradient, and integrate it. It resolves kinks.",
    )
    walls: Literal["hard", "soft"] = Field(
        "hard", description="`hard` builds walls and start into the output; `soft` learns them."
    )


def mode_counts(modes: int | Mapping[str, int], grid: Grid) -> list[int]:
    if isinstance(modes, int):
        return [modes] * len(grid.axes)
    if set(modes) != set(grid.names):
        raise PhysfeedError(f"modes must name each of the axes {', '.join(grid.names)}")
    return [modes[name] for name in grid.names]
