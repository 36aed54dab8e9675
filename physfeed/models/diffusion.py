"""A diffusion model of inputs and outputs together, scaled and sampled as in arXiv 2206.00364."""

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.models.config import ModelSettings
from physfeed.models.network import Network
from physfeed.models.unet import UNet
from physfeed.numerics.batches import joined
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.layout import Layout

SAMPLING_STEPS = 20
BLOCK_POINTS = 2**15
LOUDEST, FAINTEST, WARP = 40.0, 0.01, 7


def noise_levels() -> list[float]:
    roots = torch.linspace(LOUDEST ** (1 / WARP), FAINTEST ** (1 / WARP), SAMPLING_STEPS)
    return [*(roots**WARP).tolist(), 0.0]


class Diffusion(Network):
    """An image is (sample, field, *axes), each field scaled to a spread of one."""

    ranges: Tensor

    def __init__(self, layout: Layout, grid: Grid, settings: ModelSettings) -> None:
        super().__init__(layout, grid, settings)
        self.core = UNet(len(self._rows) + 2, len(self._rows), settings.width)
        self.register_buffer("ranges", torch.zeros(len(layout.inputs), 2))

    def forward(self, inputs: Fields, grid: Grid, dtype: torch.dtype = torch.float32) -> Fields:
        raise PhysfeedError("a diffusion model draws its own inputs, so call sample() instead")

    def channel_maps(self) -> dict[Tensor, tuple[int, int]]:
        return self.core.channel_maps()

    @torch.no_grad()
    def calibrate(self, fields: Fields, grid: Grid) -> None:
        super().calibrate(fields, grid)
        for row, name in enumerate(self.layout.inputs):
            self.ranges[row] = torch.stack(fields[name].aminmax())

    def image(self, fields: Fields) -> Tensor:
        return torch.stack([self._scaled(name, fields[name]) for name in self._rows], dim=1)

    def noise(self, generator: torch.Generator, samples: int) -> Tensor:
        shape = (samples, len(self._rows), *self.grid.shape)
        return torch.randn(shape, generator=generator).to(self.scaling)

    def denoised(self, image: Tensor, level: Tensor) -> Tensor:
        """The clean image, as far as it can be told from one with noise of this spread."""
        sigma = level.view(-1, 1, 1, 1)
        shrink = (sigma**2 + 1).rsqrt()
        grid, shape = self.grid, (len(image), *self.grid.shape)
        places = [
            grid.along(a.name, 2 * a.fractions - 1).to(image).expand(shape) for a in grid.axes
        ]
        raw = self.core(torch.cat([image * shrink, torch.stack(places, dim=1)], dim=1), level.log())
        return image * shrink**2 + raw * (sigma * shrink)

    def _heun(self, image: Tensor, level: float, after: float) -> Tensor:
        def slope(at: Tensor, sigma: float) -> Tensor:
            return (at - self.denoised(at, at.new_full((len(at),), sigma))) / sigma

        first = slope(image, level)
        moved = image + (after - level) * first
        return image + (after - level) / 2 * (first + slope(moved, after)) if after else moved

    def sample(self, noise: Tensor, tracked_steps: int = 0) -> Fields:
        """Gradients flow through the last `tracked_steps` only.

        Inputs are kept within the range of the data, so that they can be solved for.
        """
        levels = noise_levels()
        image = noise * levels[0]
        for step in range(SAMPLING_STEPS):
            with torch.set_grad_enabled(step >= SAMPLING_STEPS - tracked_steps):
                image = self._heun(image, levels[step], levels[step + 1])
        fields = {name: self._physical(name, image[:, row]) for name, row in self._rows.items()}
        for name, (least, most) in zip(self.layout.inputs, self.ranges, strict=True):
            fields[name] = fields[name].clamp(least, most)
        return fields | self.layout.impose(fields, self.grid)

    def draw(self, generator: torch.Generator, count: int) -> Fields:
        size = max(1, BLOCK_POINTS // self.grid.size)
        return joined([self.sample(noise) for noise in self.noise(generator, count).split(size)])
