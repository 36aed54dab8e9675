"""The outcome of one check."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Verdict:
    check: str
    value: float
    limit: float
    passed: bool
    meaning: str
    """What the value measures."""
    remedy: str
    worst_sample: int | None = None
    failing: int | None = None

    def __str__(self) -> str:
        sample = "the exact case" if self.worst_sample is None else str(self.worst_sample)
        count = f" ({self.failing} over the limit)" if self.failing else ""
        return (
            f"{self.check}: value {self.value:.3g}, limit {self.limit:.3g} ({self.meaning})\n"
            f"  worst sample: {sample}{count}\n"
            f"  remedy: {self.remedy}"
        )


def worst_index(values: Tensor) -> int:
    return int(values.nan_to_num(nan=math.inf, posinf=math.inf).argmax())


def every_sample(check: str, values: Tensor, limit: float, meaning: str, remedy: str) -> Verdict:
    """Passes if each sample's value is at most the limit. NaN is not."""
    worst, failing = worst_index(values), int((~(values <= limit)).sum())
    return Verdict(check, float(values[worst]), limit, not failing, meaning, remedy, worst, failing)
