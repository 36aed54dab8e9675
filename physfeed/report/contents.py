"""What a report is made from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from physfeed.data.spec import DatasetSpec
from physfeed.evaluation.job import SCORES
from physfeed.files import read_json
from physfeed.settings import Settings
from physfeed.training.config import Training

LEAST_DIVERSITY = 0.75


class DatasetEntry(Settings):
    name: str
    spec: DatasetSpec
    gate: Path

    @cached_property
    def verdicts(self) -> list[dict[str, Any]]:
        return read_json(self.gate)

    def checks(self, status: str) -> list[str]:
        return [verdict["check"] for verdict in self.verdicts if verdict["status"] == status]

    @property
    def label_error(self) -> float:
        return next(v["value"] for v in self.verdicts if v["check"] == "label_error")


class RunEntry(Settings):
    experiment: str
    sweep: dict[str, Any]
    seed: int
    training: Training
    tests: list[str]
    """The run's own dataset, then those of its other test grids."""
    scores: Path
    search: Path | None = None

    @cached_property
    def results(self) -> dict[str, Any]:
        return read_json(self.scores / SCORES)

    def validation(self, share: float = 1.0) -> float:
        """The best validation error within that share of the steps."""
        history = self.results["ledger"]["history"]
        errors = [c["validation"] for c in history if c["step"] <= share * self.training.steps]
        return min((error for error in errors if error >= 0), default=math.inf)

    @property
    def test_error(self) -> float:
        """Of the worst field, on the run's own dataset."""
        return float(np.max([row["rel_l2"] for row in self.results["rows"][0]]))

    @property
    def variant(self) -> str:
        """Without the dataset, under which every table already files the run."""
        return ", ".join(f"{k}={value}" for k, value in self.sweep.items() if k != "dataset")

    @property
    def title(self) -> str:
        return f"{self.experiment} ({self.variant})" if self.variant else self.experiment


@dataclass(frozen=True)
class Arm:
    """The seeds of one variant of an experiment."""

    runs: Sequence[RunEntry]

    @property
    def title(self) -> str:
        return self.runs[0].title

    @property
    def training(self) -> Training:
        return self.runs[0].training

    @property
    def labels(self) -> int:
        return self.runs[0].results["labels"]

    @property
    def uses_physics(self) -> bool:
        physics = self.training.active_physics
        return physics is not None and physics.weight > 0

    @property
    def collapsed(self) -> bool:
        """Whether a diffusion model's samples have lost much of the data's variety."""
        found = (run.results.get("samples", {}).items() for run in self.runs)
        return any(v < LEAST_DIVERSITY for row in found for n, v in row if "diversity" in n)

    @property
    def error(self) -> float:
        return float(np.mean([run.test_error for run in self.runs]))

    @property
    def spread(self) -> float:
        errors = [run.test_error for run in self.runs]
        return float(np.std(errors, ddof=1)) if len(errors) > 1 else math.nan

    @property
    def seconds(self) -> float:
        return float(np.mean([run.results["ledger"]["seconds"] for run in self.runs]))

    def validation(self) -> float:
        return float(np.mean([run.validation() for run in self.runs]))


def arms_of(runs: Sequence[RunEntry]) -> list[Arm]:
    groups: dict[tuple[str, str], list[RunEntry]] = {}
    for run in runs:
        groups.setdefault((run.title, run.tests[0]), []).append(run)
    return list(map(Arm, groups.values()))
