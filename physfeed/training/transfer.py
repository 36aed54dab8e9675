"""Sharing what is learnt: between problems within a run, and from one run to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.models.saved import load_model
from physfeed.numerics.batches import convert
from physfeed.training.loop import Objective
from physfeed.training.objective import Part
from physfeed.training.sources import Shuffled

# The two ends of a model, whose shapes follow the problem's fields.
ENDS = ("lifting", "projection", "entry", "exit", "scaling", "ranges")
FEWER = "A grid caps the modes, so lower model.modes to what both grids can hold."


@torch.no_grad()
def take_weights(model: Network, run: Path) -> bool:
    """Copy another run's weights, and say whether its scales came too.

    For another problem they do not, and an end that does not fit keeps its random start.
    """
    source, _ = load_model(run)
    theirs, ours = source.state_dict(), model.state_dict()
    differing = [n for n in ours if n not in theirs or theirs[n].shape != ours[n].shape]
    ends = {end for end in ENDS for name in differing if end in name}
    if inner := [name for name in differing if not any(end in name for end in ENDS)]:
        raise PhysfeedError(f"init_from's model has another shape at {inner[0]}. {FEWER}")
    alike = source.layout.same_fields(model.layout)
    ends |= set() if alike else {"scaling"}
    for name, tensor in ours.items():
        if not any(end in name for end in ends):
            tensor.copy_(theirs[name])
    return alike


class Sibling:
    """A model for another problem, with ends of its own around a model's Fourier layers."""

    def __init__(self, model: Network, store: Store) -> None:
        assert isinstance(model, Operator)
        self.store, self._names = store, [*store.layout.inputs, *store.layout.outputs]
        self.model = Operator(store.layout, store.grid, model.settings).to(model.scaling.device)
        if self.model.core.n_modes != model.core.n_modes:
            raise PhysfeedError(f"a mixed dataset's grid, {store.grid}, holds other modes. {FEWER}")
        self.model.core.fno_blocks = model.core.fno_blocks
        fields = store.read(self._names, range(min(store.chunk, store.samples.train)))
        self.model.calibrate(convert(fields, model.scaling.device), store.grid)

    def part(self, batch: int, seed: int) -> Part:
        store = self.store
        source = Shuffled(store, self._names, store.samples.train, store.grid, batch, seed)
        return Part(source, store.grid, "data", physics=False)


@dataclass(frozen=True)
class Mixture:
    """One objective for each of several models that share their Fourier layers."""

    objectives: Sequence[Objective]

    def batch(self, step: int) -> list[Any]:
        return [objective.batch(step) for objective in self.objectives]

    def loss(self, model: nn.ModuleList, batch: list[Any]) -> Tensor:
        parts = zip(self.objectives, model, batch, strict=True)
        return torch.stack([objective.loss(one, given) for objective, one, given in parts]).mean()
