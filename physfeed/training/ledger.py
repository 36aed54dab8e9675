"""Everything about a run that is not a tensor. It is checkpointed, and kept with the result."""

import time

from pydantic import BaseModel, ConfigDict

from physfeed.feedback.correction import corrected
from physfeed.numerics.batches import sample_count
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort, Solved
from physfeed.problems.base import Problem


class _Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class Check(_Record):
    step: int
    seconds: float
    loss: float
    validation: float
    bfloat16: bool


class Round(_Record):
    offered: int
    accepted: int


class Ledger(_Record):
    step: int = 0
    seconds: float = 0.0
    bfloat16: bool = False
    diverged: bool = False
    history: list[Check] = []
    chosen_step: int = 0
    loss_sum: float = 0.0
    correction_iterations: int = 0
    """Solver work inside δ: Krylov iterations, counted once for each sample."""
    correction_seconds: float = 0.0
    stage_starts: list[int] = []
    """The step at which each stage began. One that was skipped shares it with the next."""
    recent_losses: list[float] = []
    modes: int | dict[str, int] | None = None
    """Those in use, where a curriculum limits them."""
    rounds: list[Round] = []
    critic_seconds: float = 0.0
    critic_misordered: float | None = None
    """The share of new candidates' pairs, on training data, that the reward model misorders."""
    balance: dict[str, dict[str, float]] = {}

    def corrected(
        self, problem: Problem, fields: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        """u − δ, with its work put on record."""
        started = time.perf_counter()
        target = corrected(problem, fields, grid, effort)
        self.correction_iterations += target.iterations * sample_count(fields)
        self.correction_seconds += time.perf_counter() - started
        return target
