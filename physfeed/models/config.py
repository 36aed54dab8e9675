from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field, model_validator

from physfeed.errors import PhysfeedError
from physfeed.numerics.grid import Grid
from physfeed.settings import Count, NonNegative, Positive, Settings

ModeCount = Annotated[Count, Field(ge=2, le=1024)]
# How a stochastic step chooses among its candidates.
Pick = Literal["mean", "conservation", "learned", "estimate", "blend", "oracle"]


class ModelSettings(Settings):
    kind: Literal["fno", "tfno", "pinn", "deeponet", "diffusion"] = Field(
        "fno",
        description="`tfno` has Tucker-factored weights. `pinn` and `deeponet` are coordinate "
        "networks, and a `pinn` learns a single instance. `diffusion` draws inputs and outputs.",
    )
    modes: ModeCount | dict[str, ModeCount] = Field(
        16,
        description="Fourier modes, both signs counted as in neuraloperator: one number, or one "
        "for each axis.",
    )
    width: Count = Field(32, ge=2, le=1024, description="Channels in each layer.")
    layers: Count = Field(4, le=64, description="Fourier layers, or hidden layers.")
    rank: Positive = Field(0.25, le=1, description="For `tfno`, the share of weights to keep.")
    channel_mlp: bool = Field(True, description="Keep the MLP that follows each layer.")
    gradient_head: bool = Field(
        True,
        description="Also predict each output's gradient, and integrate it. It resolves kinks.",
    )
    walls: Literal["hard", "soft"] = Field(
        "hard", description="`hard` builds walls and start into the output; `soft` learns them."
    )
    raw_coordinates: bool = Field(
        False,
        description="Give a coordinate network its coordinates unscaled, and periodic ones as they "
        "are, where by default it gets their sine and cosine.",
    )
    one_step: bool = Field(
        False, description="Predict one frame from the last, and roll out. Not all frames at once."
    )
    dropout: NonNegative = Field(
        0.0, lt=1, description="For `one_step`: the share of channels that a random step drops."
    )
    dropout_kind: Literal["gaussian", "bernoulli"] = Field(
        "gaussian",
        description="`gaussian` shakes every channel a little, with the variance of dropping some.",
    )

    @model_validator(mode="after")
    def _suits_kind(self) -> "ModelSettings":
        unused = ["modes", "rank", "channel_mlp", "gradient_head", "walls", "one_step"]
        if self.kind == "diffusion":
            unused += ["layers", "raw_coordinates"]
        for name in ["raw_coordinates"] if self.spectral else unused:
            if getattr(self, name) != ModelSettings.model_fields[name].default:
                raise ValueError(f"`{name}` has no effect on kind '{self.kind}'")
        if self.dropout and not self.one_step:
            raise ValueError("`dropout` needs `one_step: true`")
        if self.one_step and self.walls == "soft":
            raise ValueError("a one-step model has hard walls")
        return self

    @property
    def spectral(self) -> bool:
        return self.kind in ("fno", "tfno")

    @property
    def hard_walls(self) -> bool:
        return self.spectral and self.walls == "hard"

    def grid_seen(self, grid: Grid) -> Grid:
        """The axes of a dataset that the network works on."""
        return Grid(grid.space) if self.one_step else grid


def mode_counts(modes: int | Mapping[str, int], grid: Grid) -> list[int]:
    if isinstance(modes, int):
        return [modes] * len(grid.axes)
    if set(modes) != set(grid.names):
        raise PhysfeedError(f"modes must name each of the axes {', '.join(grid.names)}")
    return [modes[name] for name in grid.names]
