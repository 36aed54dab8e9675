"""Claims made before a study runs, and whether its results bear them out."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from physfeed.errors import PhysfeedError
from physfeed.report.contents import Arm, RunEntry, arms_of
from physfeed.settings import NonNegative, Positive, Settings

Outcome = Literal["held", "refuted", "inconclusive"]
Choice = dict[str, Any]
# A run is stable if it ends with a validation error below that of predicting zero, halved.
STABLE_ERROR = 0.5


def _matching(choice: Choice, runs: Sequence[RunEntry]) -> list[RunEntry]:
    def allowed(wanted: Any, value: Any) -> bool:
        return value in wanted if isinstance(wanted, list) else value == wanted

    return [
        run
        for run in runs
        if all(
            allowed(wanted, {"experiment": run.experiment, **run.sweep}.get(key, ()))
            for key, wanted in choice.items()
        )
    ]


def _stable_rates(runs: Sequence[RunEntry]) -> list[float]:
    """For each seed, the largest stable rate. NaN where the probes do not bracket it."""
    rates = []
    for seed in sorted({run.seed for run in runs}):
        probes = {
            run.training.peak_rate: not run.results["ledger"]["diverged"]
            and run.validation() < STABLE_ERROR
            for run in runs
            if run.seed == seed
        }
        largest = max((rate for rate, stable in probes.items() if stable), default=math.nan)
        rates.append(largest if largest < max(probes) else math.nan)
    return rates


@dataclass(frozen=True)
class Finding:
    outcome: Outcome
    compared: str
    low: float
    high: float
    reason: str = ""


class Comparison(Settings):
    of: Choice = Field(description="Runs, by `experiment` and swept settings. A list allows any.")
    over: Choice = Field(description="The runs whose figure divides that of the first.")
    figure: Literal["rel_l2", "train_seconds", "sample_residual", "stable_lr"] = Field(
        "rel_l2",
        description="The test error, training time or samples' residual of the variant best on "
        "validation, or the largest stable rate.",
    )
    at_least: NonNegative = Field(0.0, description="The claim's lower limit on the ratio.")
    at_most: Positive | None = Field(None, description="The claim's upper limit on the ratio.")

    def _outcome(self, low: float, high: float) -> Outcome:
        most = self.at_most or math.inf
        if self.at_least <= low and high <= most:
            return "held"
        return "refuted" if high < self.at_least or low > most else "inconclusive"

    def judge(self, runs: Sequence[RunEntry]) -> Finding:
        """The ratio's range is that over all pairs of seeds."""
        sides, drift = [_matching(choice, runs) for choice in (self.of, self.over)], 1.0
        if not all(sides):
            return Finding("inconclusive", "", math.nan, math.nan, "its runs are not in this study")
        if self.figure == "stable_lr":
            top, bottom = map(_stable_rates, sides)
            compared = "largest stable rates"
        else:
            sides = [list(min(arms_of(side), key=Arm.validation).runs) for side in sides]
            top, bottom = ([run.test_error for run in side] for side in sides)
            compared = " over ".join(f"{side[0].title} on {side[0].tests[0]}" for side in sides)
            gains = [
                statistics.mean(r.validation() / r.validation(0.75) for r in side) for side in sides
            ]
            drift = gains[0] / gains[1]
        if self.figure == "train_seconds":
            top, bottom = ([run.results["ledger"]["seconds"] for run in side] for side in sides)
            compared, drift = f"training time of {compared}", 1.0
        if self.figure == "sample_residual":
            top, bottom = (
                [r.results.get("samples", {}).get("residual", 0) for r in s] for s in sides
            )
            compared = f"residual of the samples of {compared}"
        if not all(value > 0 for value in (*top, *bottom)):
            return Finding("inconclusive", compared, math.nan, math.nan, "the runs give no figure")
        low, high = min(top) / max(bottom), max(top) / min(bottom)
        outcome = self._outcome(low, high)
        if outcome == "inconclusive":
            return Finding(outcome, compared, low, high, "the seeds disagree")
        if min(len(top), len(bottom)) < 2:
            return Finding("inconclusive", compared, low, high, "one seed shows no spread")
        if self._outcome(low * drift, high * drift) != outcome:
            reason = "not converged: the last quarter's trend, continued, would change the answer"
            return Finding("inconclusive", compared, low, high, reason)
        return Finding(outcome, compared, low, high)


class Prediction(Settings):
    says: str = Field(description="The claim, in words.")
    ratios: list[Comparison] = Field(min_length=1, description="It holds if all of these do.")

    def check(self, runs: Sequence[RunEntry]) -> None:
        for comparison in self.ratios:
            for choice in (comparison.of, comparison.over):
                if not _matching(choice, runs):
                    raise PhysfeedError(f"no run matches {choice}")

    def judge(self, runs: Sequence[RunEntry]) -> tuple[Outcome, list[Finding]]:
        findings = [comparison.judge(runs) for comparison in self.ratios]
        outcomes = {finding.outcome for finding in findings}
        order: tuple[Outcome, ...] = ("refuted", "inconclusive", "held")
        return next(outcome for outcome in order if outcome in outcomes), findings
