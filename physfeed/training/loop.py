"""The one training loop. It knows batches, a loss, a validation figure and checkpoints."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from physfeed.errors import PhysfeedError
from physfeed.models.tensor_files import read_tensors, write_tensors
from physfeed.progress import Progress
from physfeed.training.ledger import Check, Ledger

CHECKPOINT_SECONDS = float(os.environ.get("PHYSFEED_CHECKPOINT_SECONDS", "30"))
WARMUP = 0.05
RECENT = 3


class Objective(Protocol):
    def batch(self, step: int) -> Any: ...

    def loss(self, model: Any, batch: Any) -> Tensor: ...


class Optimizer(Protocol):
    state: dict[str, Tensor]

    def descend(
        self, model: nn.Module, objective: Objective, batch: Any, step: int, rate: float
    ) -> float:
        """Take a step, and give the loss from before it."""


@dataclass(frozen=True)
class Phase:
    end: int
    """The step that it stops before, at the latest."""
    enter: Callable[[], Objective]
    """Called at its first step, and again when a run resumes within it."""
    finished: Callable[[], bool] = lambda: False
    """Asked before each step. The steps that it leaves go to the next phase."""


def rate_factor(step: int, steps: int) -> float:
    return min((step + 1) / (WARMUP * steps + 1), (steps - step) / (steps * (1 - WARMUP)), 1.0)


@dataclass
class Loop:
    model: nn.Module
    optimizer: Optimizer
    rate: float
    validate: Callable[[], float]
    ledger: Ledger
    progress: Progress
    checkpoint: Path | None = None
    carried: Mapping[str, Tensor] = field(default_factory=dict)
    """What the batches keep from one step to the next."""

    def __post_init__(self) -> None:
        self._best = {name: value.clone() for name, value in self.model.state_dict().items()}

    def _tensors(self) -> dict[str, Tensor]:
        groups: dict[str, Mapping[str, Tensor]] = {
            "model": self.model.state_dict(),
            "best": self._best,
            "optimizer": self.optimizer.state,
            "carried": self.carried,
        }
        return {f"{group}.{k}": v for group, state in groups.items() for k, v in state.items()}

    def resume(self) -> bool:
        """Take up a checkpoint, if there is a whole one."""
        if self.checkpoint is None or not self.checkpoint.exists():
            return False
        try:
            stored, note = read_tensors(self.checkpoint)
        except PhysfeedError as error:
            self.progress(f"{error}; starting over", always=True)
            return False
        for name, tensor in self._tensors().items():
            tensor.copy_(stored[name])
        ledger = Ledger.model_validate_json(note)
        for name, value in ledger:  # in place, since the objectives hold this ledger
            setattr(self.ledger, name, value)
        self.progress(f"resuming at step {ledger.step}", always=True)
        return True

    def _check(self, steps: int) -> None:
        ledger, history = self.ledger, self.ledger.history
        loss = ledger.loss_sum / (ledger.step - (history[-1].step if history else 0))
        bfloat16, error = ledger.bfloat16, self.validate()
        if error < min((c.validation for c in history if c.validation >= 0), default=math.inf):
            ledger.chosen_step = ledger.step
            for name, value in self.model.state_dict().items():
                self._best[name].copy_(value)
        history.append(
            Check(
                step=ledger.step,
                seconds=ledger.seconds,
                loss=loss,
                validation=error,
                bfloat16=bfloat16,
            )
        )
        ledger.loss_sum = 0.0
        message = f"step {ledger.step} of {steps}: loss {loss:.3g}, validation {100 * error:.3g}%"
        self.progress(message, always=ledger.step == steps)

    def _step(self, objective: Objective, steps: int) -> float:
        ledger, rate = self.ledger, self.rate * rate_factor(self.ledger.step, steps)
        batch = objective.batch(ledger.step)
        loss = self.optimizer.descend(self.model, objective, batch, ledger.step, rate)
        if math.isfinite(loss):
            ledger.step += 1
            ledger.loss_sum += loss
            ledger.recent_losses = [*ledger.recent_losses, loss][-RECENT:]
        else:
            ledger.diverged = True
            self.progress(f"diverged at step {ledger.step}", always=True)
        return loss

    def run(self, phases: Sequence[Phase]) -> None:
        """Leaves the model with the weights that did best on validation."""
        ledger, steps = self.ledger, phases[-1].end
        checks = min(16, max(4, steps // 32))  # a short run would otherwise mostly validate
        origin, saved = time.perf_counter() - ledger.seconds, ledger.seconds
        for index, phase in enumerate(phases):
            if index + 1 < len(ledger.stage_starts) or ledger.diverged:
                continue
            if index == len(ledger.stage_starts):
                ledger.stage_starts.append(ledger.step)
                ledger.recent_losses = []
            if ledger.step >= phase.end:
                continue
            objective = phase.enter()
            while ledger.step < phase.end and not phase.finished():
                loss = self._step(objective, steps)
                if ledger.diverged:
                    break
                ledger.seconds = time.perf_counter() - origin
                if ledger.step * checks // steps > (ledger.step - 1) * checks // steps:
                    self._check(steps)
                else:
                    self.progress(f"step {ledger.step} of {steps}: loss {loss:.3g}")
                if self.checkpoint and ledger.seconds - saved >= CHECKPOINT_SECONDS:
                    write_tensors(self.checkpoint, self._tensors(), ledger.model_dump_json())
                    saved = ledger.seconds
        ledger.seconds = time.perf_counter() - origin
        self.model.load_state_dict(self._best)
