"""Scoring one run on each of its test sets."""

from pathlib import Path

import numpy as np
import torch

from physfeed.files import write_json, written_aside
from physfeed.progress import Progress
from physfeed.settings import Settings

SCORES, PICTURES = "scores.json", "pictures.npz"


class Job(Settings):
    model: Path
    tests: list[Path]
    """The run's own dataset, then its other test grids."""

    @torch.no_grad()
    def run(self, output: Path, progress: Progress) -> None:
        # Imported here, so that planning a study does not load neuraloperator.
        from physfeed.evaluation.runs import score_run

        scores, pictures = score_run(self.model, self.tests, progress)
        with written_aside(output) as scratch:
            write_json(scratch / SCORES, scores)
            np.savez(scratch / PICTURES, allow_pickle=False, **pictures)
