"""Everything about a run that is not a tensor. It is checkpointed, and kept with the result."""

from pydantic import BaseModel, ConfigDict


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
    rounds: list[Round] = []
    balance: dict[str, dict[str, float]] = {}
