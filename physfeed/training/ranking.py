"""A reward model's loss: it must order a step's best, median and worst candidate."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from physfeed.models.critic import Critic
from physfeed.models.search import candidates_of, errors_of
from physfeed.models.stepper import Stepper
from physfeed.numerics.batches import convert, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.training.sources import Source, generator_for

DRAWN = 9
SHARPNESS = 10.0
Triplets = tuple[Fields, Fields, Fields]


@dataclass(frozen=True)
class Ranking:
    """`pairs` gives labelled windows of one step, which `grid` spans."""

    stepper: Stepper
    pairs: Source
    grid: Grid
    seed: int

    @torch.no_grad()
    def batch(self, step: int) -> Triplets:
        """What a critic takes, with three candidates for each sample."""
        fields = convert(self.pairs(step), self.stepper.scaling.device)
        layout, rng = self.stepper.layout, generator_for(self.seed, 5, step)
        inputs = {name: fields[name] for name in layout.inputs}
        state, truth = ({n: fields[n][:, k : k + 1] for n in layout.outputs} for k in (0, 1))
        found = candidates_of(self.stepper, state, inputs, self.grid, DRAWN, rng)
        order = errors_of(found, truth, DRAWN).view(-1, DRAWN).argsort(dim=1)
        offsets = DRAWN * torch.arange(len(order), device=order.device)[:, None]
        chosen = (order[:, [0, DRAWN // 2, -1]] + offsets).flatten()
        plain = self.stepper.step(state, inputs, self.grid)
        return self.stepper.seen(state, inputs), plain, select(found, chosen)

    def margins(self, critic: Critic, batch: Triplets) -> Tensor:
        """Positive for each pair of a triplet that is in the right order."""
        best, median, worst = critic(*batch, self.grid).unbind(1)
        return torch.stack([best - median, median - worst, best - worst])

    def loss(self, model: Critic, batch: Triplets) -> Tensor:
        return F.softplus(-SHARPNESS * self.margins(model, batch)).mean()

    @torch.no_grad()
    def misordered(self, critic: Critic, batches: list[Triplets]) -> float:
        margins = torch.cat([self.margins(critic, batch) for batch in batches], dim=1)
        return float((margins <= 0).float().mean())
