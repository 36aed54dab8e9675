"""Setting up the loop for a diffusion model: on labels, or on the residual as a reward."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import torch

from physfeed.feedback.residual import source_relative_residual
from physfeed.models.diffusion import Diffusion
from physfeed.models.network import Network
from physfeed.training.config import Reward
from physfeed.training.denoising import Denoising, ResidualReward
from physfeed.training.loop import Objective, Optimizer
from physfeed.training.run import Run
from physfeed.training.sources import Shuffled, generator_for

JUDGED_SAMPLES = 8


class DiffusionRun(Run):
    model: Diffusion

    @cached_property
    def _rewarded(self) -> ResidualReward:
        """Made before any checkpoint is read, so that its anchors are the starting weights."""
        settings, core = self._training.reward or Reward(), self.model.core
        trained = core.top_decoder() if settings.layers == "top" else list(core.parameters())
        core.requires_grad_(False)
        anchors = [(weight.requires_grad_(), weight.detach().clone()) for weight in trained]
        problem, batch = self._target.spec.pde, self._training.batch
        labelled = self._denoising(2 * batch) if self.labels.train[0] else None
        return ResidualReward(
            self.model, problem, settings, anchors, batch, self.ledger, (self._seed, 10), labelled
        )

    def _denoising(self, batch: int) -> Denoising:
        store = self._target
        names = [*store.layout.inputs, *store.layout.outputs]
        source = Shuffled(store, names, self.labels.train[0], store.grid, batch, self._seed)
        return Denoising(self.model, source, (self._seed, 6))

    def _optimizer(self, models: Sequence[Network]) -> Optimizer:
        if self._training.method == "pirf":
            _ = self._rewarded  # freezes the other layers
        return super()._optimizer(models)

    def _enter(self, index: int) -> Objective:
        training = self._training
        return self._rewarded if training.method == "pirf" else self._denoising(training.batch)

    def _validation(self) -> Callable[[], float]:
        """The root of the denoising loss on labels, or the residual of a few fixed samples."""
        model, store = self.model, self._target
        if self._training.method == "pirf":
            noise = model.noise(generator_for(self._seed, 7), JUDGED_SAMPLES)
            return lambda: float(
                source_relative_residual(store.spec.pde, model.sample(noise), model.grid).mean()
            )
        samples = store.samples.ranges["val"][: min(self.labels.val, store.chunk)]
        fields = store.read([*store.layout.inputs, *store.layout.outputs], samples)
        held = Denoising(model, lambda step: fields, (0, 7))
        batch = held.batch(0)
        return torch.no_grad()(lambda: math.sqrt(held.loss(model, batch)))
