"""The outcome of one check."""

import math
from dataclasses import dataclass

from torch import Tensor

LISTED = 30


@dataclass(frozen=True)
class Verdict:
    check: str
    value: float
    limit: float
    passed: bool | None
    """None if it could not be judged."""
    meaning: str
    """What the value measures, or why there is none."""
    remedy: str = ""
    worst_sample: int | None = None
    failing: tuple[int, ...] = ()
    diagnosis: str = ""
    waived: bool = False

    @property
    def status(self) -> str:
        if self.passed is None:
            return "not judged"
        return "passed" if self.passed else "waived" if self.waived else "failed"

    def __str__(self) -> str:
        if self.passed is None:
            return f"{self.check}: {self.meaning}"
        lines = [f"{self.check}: value {self.value:.3g}, limit {self.limit:.3g} ({self.meaning})"]
        if not self.passed:
            worst = "none in particular" if self.worst_sample is None else self.worst_sample
            lines.append(f"worst sample: {worst}")
            if self.failing:
                listed = ", ".join(map(str, self.failing[:LISTED])) + ", …" * (
                    len(self.failing) > LISTED
                )
                lines.append(f"{len(self.failing)} failing: {listed}")
            lines += [f"diagnosis: {self.diagnosis}"] * bool(self.diagnosis)
            lines.append(f"remedy: {self.remedy}")
        return "\n  ".join(lines)


def unjudged(check: str, reason: str) -> Verdict:
    return Verdict(check, math.nan, math.nan, None, reason)


def worst_index(values: Tensor) -> int:
    return int(values.nan_to_num(nan=math.inf, posinf=math.inf).argmax())


def every_sample(check: str, values: Tensor, limit: float, meaning: str, remedy: str) -> Verdict:
    """Passes if each sample's value is at most the limit. NaN is not."""
    worst, failing = worst_index(values), tuple((~(values <= limit)).nonzero().flatten().tolist())
    value = float(values[worst]) + 0.0  # never −0
    return Verdict(check, value, limit, not failing, meaning, remedy, worst, failing)
