"""A diffusion model's two losses: denoising labels, and the residual of its own samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from physfeed.feedback.residual import source_relative_residual
from physfeed.models.diffusion import Diffusion
from physfeed.numerics.batches import convert, sample_count
from physfeed.numerics.grid import Fields
from physfeed.problems.base import Problem
from physfeed.training.config import Physics, Reward
from physfeed.training.ledger import Ledger
from physfeed.training.objective import data_error
from physfeed.training.sources import Source, generator_for

# The mean and spread of the noise level's logarithm.
TYPICAL_LEVEL, LEVEL_SPREAD = -0.7, 1.8
Noised = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Denoising:
    model: Diffusion
    source: Source
    seed: Sequence[int]

    def batch(self, step: int) -> Noised:
        fields, rng = self.source(step), generator_for(*self.seed, step)
        image = self.model.image(convert(fields, self.model.scaling.device))
        logs = TYPICAL_LEVEL + LEVEL_SPREAD * torch.randn(sample_count(fields), generator=rng)
        return image, self.model.noise(rng, len(image)), logs.exp().to(image)

    def loss(self, model: Diffusion, batch: Noised) -> Tensor:
        image, noise, level = batch
        found = model.denoised(image + level.view(-1, 1, 1, 1) * noise, level)
        return ((found - image).square().flatten(1).mean(dim=1) * (1 + level**-2)).mean()


@dataclass(frozen=True)
class ResidualReward:
    """PIRF (arXiv 2509.20570). `anchors` pairs each trained weight with its value at the start."""

    model: Diffusion
    problem: Problem
    settings: Reward
    anchors: Sequence[tuple[Tensor, Tensor]]
    samples: int
    ledger: Ledger
    seed: Sequence[int]
    denoising: Denoising | None
    """With labels, the first training goes on beside the reward."""

    def batch(self, step: int) -> tuple[Tensor, Noised | None]:
        noise = self.model.noise(generator_for(*self.seed, step), self.samples)
        return noise, self.denoising.batch(step) if self.denoising else None

    def _cost(self, fields: Fields) -> Tensor:
        grid = self.model.grid
        if not self.settings.move_inputs:
            fields = fields | {name: fields[name].detach() for name in self.problem.inputs}
        if self.settings.residual == "plain":
            return source_relative_residual(self.problem, fields, grid).square().mean()
        detached = {name: field.detach() for name, field in fields.items()}
        target = self.ledger.corrected(self.problem, detached, grid, Physics().effort).value
        return data_error({name: fields[name] for name in target}, target, slope_weight=1.0)

    def loss(self, model: Diffusion, batch: tuple[Tensor, Noised | None]) -> Tensor:
        (noise, noised), settings = batch, self.settings
        drift = sum((weight - start).square().sum() for weight, start in self.anchors)
        loss = self._cost(model.sample(noise, settings.through)) + settings.penalty * drift
        if self.denoising and noised:
            loss = loss + settings.data_weight * self.denoising.loss(model, noised)
        return loss
