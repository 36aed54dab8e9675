"""Instance fine-tuning: minimise the residual on given inputs, plus anchor · ‖G − G₀‖²."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

from physfeed.data.labelled import LabelledInputs
from physfeed.errors import PhysfeedError
from physfeed.feedback.correction import corrected
from physfeed.feedback.estimate import distance
from physfeed.models.network import Network
from physfeed.numerics.batches import convert
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.progress import Progress
from physfeed.training.config import Physics
from physfeed.training.ledger import Ledger
from physfeed.training.loop import Loop, Phase
from physfeed.training.objective import data_error
from physfeed.training.optimizer import Soap

MAX_POINTS = 2**22


@dataclass(frozen=True)
class Anchored:
    problem: Problem
    inputs: Fields
    grid: Grid
    before: Fields
    anchor: float

    def batch(self, step: int) -> Fields:
        return self.inputs

    def target(self, prediction: Fields) -> Fields:
        return corrected(self.problem, self.inputs | prediction, self.grid, Physics().effort).value

    def loss(self, model: Network, batch: Fields) -> Tensor:
        prediction = model(batch, self.grid)
        drift = data_error(prediction, self.before)
        return data_error(prediction, self.target(prediction)) ** 2 + self.anchor * drift**2


def fine_tune(
    model: Network,
    problem: Problem,
    given: LabelledInputs,
    steps: int,
    rate: float,
    anchor: float,
    progress: Progress,
) -> Network:
    if steps < 1 or not rate > 0 or not anchor >= 0:
        raise PhysfeedError("steps and lr must be positive, and anchor must not be negative")
    if given.count * given.grid.size > MAX_POINTS:
        raise PhysfeedError(f"fine-tuning takes all samples at once, up to {MAX_POINTS:,} points")
    inputs = convert(convert(given.read(range(given.count)), torch.float32), model.scaling.device)
    with torch.no_grad():
        objective = Anchored(problem, inputs, given.grid, model(inputs, given.grid), anchor)
    tuned = copy.deepcopy(model)

    @torch.no_grad()
    def validate() -> float:
        prediction = tuned(inputs, given.grid)
        return float(distance(tuned.layout, prediction, objective.target(prediction)).mean())

    optimizer = Soap(list(tuned.parameters()), tuned.channel_maps())
    Loop(tuned, optimizer, rate, validate, Ledger(), progress).run(
        [Phase(steps, lambda: objective)]
    )
    return tuned
