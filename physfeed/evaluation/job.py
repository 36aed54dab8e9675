"""Scoring one run on each of its test sets."""

from pathlib import Path

import numpy as np
import torch

from physfeed.data.store import Store
from physfeed.evaluation.baselines import mean_label
from physfeed.evaluation.rounds import graded_rounds
from physfeed.evaluation.timing import seconds, timed_samples
from physfeed.files import write_json, written_aside
from physfeed.numerics.batches import sample_count
from physfeed.progress import Progress
from physfeed.settings import Settings
from physfeed.training.config import Physics, Training
from physfeed.training.schedule import physics_grid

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
        training = Training(**description["training"])
        effort = (training.physics or Physics()).effort
        stores = [Store(path) for path in self.tests]
        mean, graders, rows = mean_label(stores[0]), [], []
        for store in stores:
            on_grid = {
                n: stores[0].grid.interpolate(field, store.grid) for n, field in mean.items()
            }
            graders.append(Grader(model, store, on_grid, effort))
            rows.append(graders[-1].grade(progress))
        scores = {key: description[key] for key in ("labels", "ledger")}
        own, rounds = stores[0], description["ledger"]["rounds"]
        timed = own.read(own.layout.inputs, timed_samples(own))
        scores |= {
            "rows": rows,
            "rounds": graded_rounds(self.model, rounds, own.spec, physics_grid(training, own.grid)),
            "predict_seconds": seconds(lambda: model(timed, own.grid)) / sample_count(timed),
            "spectra": graders[0].spectra(),
        }
        with written_aside(output) as scratch:
            write_json(scratch / SCORES, scores)
            np.savez(scratch / PICTURES, allow_pickle=False, **graders[0].pictures())
