"""A reward model: it looks at a state and candidates for the next, and says how good each is."""

import torch
from torch import Tensor, nn

from physfeed.models.operator import Operator
from physfeed.models.stepper import Stepper, frame_layout
from physfeed.numerics.batches import sample_count
from physfeed.numerics.grid import Fields, Grid


class Critic(nn.Module):
    """An operator guesses what the step with no dropout gets wrong. A candidate's reward is its
    nearness to the step so mended, so one pass serves any number of candidates.

    `seen` is from Stepper.seen, `plain` is the step with no dropout, and `candidates` holds each
    sample's, one after another. The last two are one frame long.
    """

    def __init__(self, stepper: Stepper) -> None:
        super().__init__()
        names = stepper.layout.outputs
        inputs = [*stepper.seen_names, *(f"change_{name}" for name in names)]
        inner = frame_layout(stepper.layout, inputs, {f"fault_{name}": name for name in names})
        self.operator = Operator(inner, stepper.operator.grid, stepper.settings)

    @staticmethod
    def _inputs(seen: Fields, plain: Fields) -> Fields:
        return seen | {f"change_{n}": f[:, 0] - seen[f"state_{n}"] for n, f in plain.items()}

    @staticmethod
    def _departures(plain: Fields, candidates: Fields) -> Fields:
        """As (sample, candidate, *space)."""
        count = sample_count(plain)
        return {
            f"fault_{n}": f[:, 0].unflatten(0, (count, -1)) - plain[n]
            for n, f in candidates.items()
        }

    def calibrate(self, seen: Fields, plain: Fields, candidates: Fields, grid: Grid) -> None:
        faults = {n: f[:, 0] for n, f in self._departures(plain, candidates).items()}
        self.operator.calibrate(self._inputs(seen, plain) | faults, Grid(grid.space))

    def forward(self, seen: Fields, plain: Fields, candidates: Fields, grid: Grid) -> Tensor:
        """The rewards, as (sample, candidate)."""
        faults = self.operator(self._inputs(seen, plain), Grid(grid.space))
        gaps = [
            (departure - faults[name][:, None]).square().flatten(2).mean(dim=2)
            for name, departure in self._departures(plain, candidates).items()
        ]
        return -(torch.stack(gaps) + 1e-30).log().sum(dim=0)
