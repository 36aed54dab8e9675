"""The one training loop. It knows batches, a loss, a validation figure and checkpoints."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from physfeed.files import written_aside
from physfeed.progress import Progress
from physfeed.training.ledger import Check, Ledger
from physfeed.training.optimizer import Soap

CHECKPOINT_SECONDS = 30.0
WARMUP = 0.05


class Objective(Protocol):
    def batch(self, step: int) -> Any: ...

    def loss(self, model: Any, batch: Any) -> Tensor: ...


@dataclass(frozen=True)
class Phase:
    end: int
    """The step that it stops before."""
    enter: Callable[[], Objective]
    """Called at its first step, and again when a run resumes within it."""


def rate_factor(step: int, steps: int) -> float:
    return min((step + 1) / (WARMUP * steps + 1), (steps - step) / (steps * (1 - WARMUP)), 1.0)


@dataclass
class Loop:
    model: nn.Module
    optimizer: Soap
    rate: float
    validate: Callable[[], float]
    ledger: Ledger
    progress: Progress
    checkpoint: Path | None = None

    def __post_init__(self) -> None:
        self._best = {name: value.clone() for name, value in self.model.state_dict().items()}

    def _tensors(self) -> dict[str, Tensor]:
        groups = {
            "model": self.model.state_dict(),
            "best": self._best,
            "soap": self.optimizer.state,
        }
        return {f"{group}.{k}": v for group, state in groups.items() for k, v in state.items()}

    def _save(self, path: Path) -> None:
        tensors = {name: value.contiguous() for name, value in self._tensors().items()}
        with written_aside(path) as scratch:
            scratch.write_bytes(save(tensors, {"ledger": self.ledger.model_dump_json()}))

    def resume(self) -> bool:
        """Take up a checkpoint, if there is a whole one."""
        if self.checkpoint is None or not self.checkpoint.exists():
            return False
        try:
            with safe_open(self.checkpoint, "pt") as stored:
                for name, tensor in self._tensors().items():
                    tensor.copy_(stored.get_tensor(name))
                ledger = Ledger.model_validate_json(stored.metadata()["ledger"])
        except SafetensorError as error:
            self.progress(f"the checkpoint is damaged ({error}); starting over", always=True)
            return False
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
        message = f"step {ledger.step} of {steps}: loss {loss:.3g}, validation {error:.2%}"
        self.progress(message, always=ledger.step == steps)

    def run(self, phases: Sequence[Phase]) -> None:
        """Leaves the model with the weights that did best on validation."""
        ledger, steps = self.ledger, phases[-1].end
        checks = min(16, max(4, steps // 32))  # a short run would otherwise mostly validate
        origin, saved = time.perf_counter() - ledger.seconds, ledger.seconds
        for phase in phases:
            if ledger.step >= phase.end or ledger.diverged:
                continue
            objective = phase.enter()
            while ledger.step < phase.end:
                loss = objective.loss(self.model, objective.batch(ledger.step))
                if not torch.isfinite(loss):
                    ledger.diverged = True
                    self.progress(f"diverged at step {ledger.step}", always=True)
                    break
                loss.backward()
                self.optimizer.step(ledger.step, self.rate * rate_factor(ledger.step, steps))
                ledger.step += 1
                ledger.loss_sum += loss.item()
                ledger.seconds = time.perf_counter() - origin
                if ledger.step * checks // steps > (ledger.step - 1) * checks // steps:
                    self._check(steps)
                else:
                    self.progress(f"step {ledger.step} of {steps}: loss {loss.item():.3g}")
                if self.checkpoint and ledger.seconds - saved >= CHECKPOINT_SECONDS:
                    self._save(self.checkpoint)
                    saved = ledger.seconds
        ledger.seconds = time.perf_counter() - origin
        self.model.load_state_dict(self._best)
