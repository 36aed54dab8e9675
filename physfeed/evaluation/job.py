"""Scoring one run on each of its test sets."""

from pathlib import Path

import numpy as np
import torch

from physfeed.data.store import Store
from physfeed.evaluation.baselines import mean_label
from physfeed.files import write_json, written_aside
from physfeed.progress import Progress
from physfeed.settings import Settings
from physfeed.training.config import Physics, Training

SCORES, PICTURES = "scores.json", "pictures.npz"


class Job(Settings):
    model: Path
    tests: list[Path]
    """The run's own dataset, then its other test grids."""

    @torch.no_grad()
    def run(self, output: Path, progress: Progress) -> None:
        # Imported here, so that planning a study does not load neuraloperator.
        from physfeed.evaluation.grading import Grader
        from physfeed.models.saved import load_model

        model, description = load_model(self.model)
        effort = (Training(**description["training"]).physics or Physics()).effort
        stores = [Store(path) for path in self.tests]
        mean, graders, rows = mean_label(stores[0]), [], []
        for store in stores:
            on_grid = {
                n: stores[0].grid.interpolate(field, store.grid) for n, field in mean.items()
            }
            graders.append(Grader(model, store, on_grid, effort))
            rows.append(graders[-1].grade(progress))
        scores = {key: description[key] for key in ("labels", "ledger")}
        with written_aside(output) as scratch:
            write_json(scratch / SCORES, {**scores, "rows": rows})
            np.savez(scratch / PICTURES, allow_pickle=False, **graders[0].pictures())
