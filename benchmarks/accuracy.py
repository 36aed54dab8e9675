"""Time to the test error that neuraloperator's FNO, Trainer and AdamW reach in ten minutes."""

import contextlib
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import count, product
from pathlib import Path
from typing import Any

import torch
from neuralop import LpLoss, Trainer
from neuralop.models import FNO
from neuralop.training import AdamW
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.harness import record
from benchmarks.runs import error, generate, specify, train
from physfeed.data.store import Store
from physfeed.models.config import ModelSettings
from physfeed.models.operator import Operator

GRIDS = {"darcy": {"x": 65, "y": 65}, "burgers": {"t": 33, "x": 64}}
PEER_SECONDS, TRIAL_SECONDS = 600, 60
RATES, BATCHES = (3e-3, 1e-2, 2e-2), (8, 16)


class Peer(nn.Module):
    """A freshly initialised stock FNO, inside physfeed's scaling, even padding and hard walls."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self.store, (self.input,), (self.output,) = store, store.layout.inputs, store.layout.outputs
        torch.manual_seed(0)
        self.operator = Operator(store.layout, store.grid, ModelSettings(gradient_head=False))
        self.operator.calibrate(store.read([self.input, self.output], range(32)), store.grid)
        core = self.operator.core
        self.operator.core = FNO(
            core.n_modes, core.in_channels, 1, core.hidden_channels, positional_embedding=None
        )

    def forward(self, x: Tensor, **unused: Any) -> Tensor:
        return self.operator({self.input: x}, self.store.grid)[self.output][:, None]


class TimedSchedule:
    """Warm-up and linear decay by the clock, so that the peer ends annealed on any machine."""

    def __init__(self, optimizer: torch.optim.Optimizer, rate: float, seconds: float) -> None:
        self._rate, self._seconds, self._start = rate, seconds, time.perf_counter()
        self.steps = 0
        optimizer.register_step_pre_hook(self._set_rate)

    def _set_rate(self, optimizer: torch.optim.Optimizer, *unused: Any) -> None:
        done = (time.perf_counter() - self._start) / self._seconds
        if done >= 1:
            raise TimeoutError
        self.steps += 1
        for group in optimizer.param_groups:
            group["lr"] = self._rate * min(done / 0.05, (1 - done) / 0.95)

    def step(self) -> None:
        """The Trainer calls this after each epoch."""


@dataclass(frozen=True)
class Outcome:
    val: float
    test: float
    steps: int


def train_peer(store: Store, rate: float, batch: int, seconds: float) -> Outcome:
    peer = Peer(store)
    fields = store.read([peer.input, peer.output], store.samples.ranges["train"])
    pairs = [{"x": x, "y": y[None]} for x, y in zip(*fields.values(), strict=True)]
    optimizer = AdamW(peer.parameters(), lr=rate, weight_decay=1e-4)
    schedule = TimedSchedule(optimizer, rate, seconds)
    with contextlib.suppress(TimeoutError):
        Trainer(model=peer, n_epochs=10**6, verbose=False).train(
            DataLoader(pairs, batch_size=batch, shuffle=True),
            {},
            optimizer,
            schedule,
            training_loss=LpLoss(d=2, p=2),
        )
    outcome = Outcome(*(error(peer.operator, store, s) for s in ("val", "test")), schedule.steps)
    print(f"peer, rate {rate}, batch {batch}, {seconds} s: {outcome}", file=sys.stderr, flush=True)
    return outcome


def compare(problem: str, folder: Path) -> dict[str, Any]:
    store = generate(specify(problem, grid=GRIDS[problem]), folder)
    trials = {pair: train_peer(store, *pair, TRIAL_SECONDS).val for pair in product(RATES, BATCHES)}
    rate, batch = min(trials, key=trials.__getitem__)
    peer = train_peer(store, rate, batch, PEER_SECONDS)

    # The rate's schedule spans the run, so each budget is a run of its own. Validation picks it.
    for rung in count():
        steps = round(6400 / batch * 1.3**rung)
        runs = [train(store, steps=steps, batch=batch, slope_weight=0)]  # the peer's loss
        reached = error(runs[0].model, store, "val") <= peer.val
        if reached or runs[0].ledger.seconds > PEER_SECONDS:
            break
    runs += [train(store, seed, steps=steps, batch=batch, slope_weight=0) for seed in (1, 2)]
    seconds = statistics.median(run.ledger.seconds for run in runs)
    test = statistics.median(error(run.model, store, "test") for run in runs)
    return {
        "problem": problem,
        "grid": str(store.grid),
        "batch": batch,
        "peer_rate": rate,
        "peer_steps": peer.steps,
        "peer_test": peer.test,
        "physfeed_steps": steps,
        "physfeed_test": test,
        "physfeed_s": seconds,
        "speedup": PEER_SECONDS / seconds,
        "reached": test <= peer.test,
    }


def main() -> None:
    for problem in sys.argv[1:] or GRIDS:
        with tempfile.TemporaryDirectory() as folder:
            record(f"accuracy_{problem}", [compare(problem, Path(folder))])


if __name__ == "__main__":
    main()
