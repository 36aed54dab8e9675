"""All that is measured of one run: of its predictions, its rollouts or its samples."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from physfeed.data.store import Store
from physfeed.evaluation.baselines import mean_label
from physfeed.evaluation.grading import BLOCK_POINTS, Grader
from physfeed.evaluation.rollouts import RolloutScorer, persistence
from physfeed.evaluation.rounds import graded_rounds
from physfeed.evaluation.samples import MOST_SAMPLES, sample_quality, with_true_outputs
from physfeed.evaluation.timing import seconds, timed_samples
from physfeed.models.diffusion import Diffusion
from physfeed.models.network import Network
from physfeed.models.saved import load_model
from physfeed.numerics.batches import sample_count, select, split
from physfeed.numerics.grid import Fields
from physfeed.numerics.krylov import Effort
from physfeed.progress import Progress
from physfeed.training.config import Physics, Training
from physfeed.training.schedule import physics_grid
from physfeed.training.sources import generator_for

Scored = tuple[dict[str, Any], dict[str, np.ndarray]]


def _test_pair(model: Network, store: Store, index: int) -> tuple[Fields, Fields]:
    sample = store.samples.ranges["test"][index]
    fields = store.read([*store.layout.inputs, *store.layout.outputs], range(sample, sample + 1))
    return fields, model(fields, store.grid)


def _graded(
    model: Network, store: Store, mean: Fields, effort: Effort, progress: Progress
) -> tuple[Grader, dict[str, Any]]:
    grader, layout = Grader(store, mean, effort), store.layout
    kinds = ("model", "persistence", "labels") if model.settings.one_step else ()
    rollouts = {kind: RolloutScorer(store) for kind in kinds}
    for block in store.blocks([*layout.inputs, *layout.outputs], store.samples.ranges["test"]):
        # A rollout's network sees one frame at a time, so it takes more samples at once.
        for fields in split(block, model.settings.grid_seen(store.grid).size, BLOCK_POINTS):
            prediction, truth = model(fields, store.grid), {n: fields[n] for n in layout.outputs}
            grader.add(fields, prediction)
            guesses = {"model": prediction, "labels": truth}
            for kind, scorer in rollouts.items():
                scorer.add(fields, guesses.get(kind) or persistence(truth))
        progress(f"scoring on {store.grid}")
    return grader, {kind: scorer.result() for kind, scorer in rollouts.items()}


def _of_predictions(
    model: Network, stores: Sequence[Store], effort: Effort, progress: Progress
) -> Scored:
    own, mean, graded = stores[0], mean_label(stores[0]), []
    for store in stores:
        alike = store.layout == own.layout  # a rollout's test may run for longer
        on_grid = {n: own.grid.interpolate(field, store.grid) for n, field in mean.items() if alike}
        graded.append(_graded(model, store, on_grid, effort, progress))
    timed, first = own.read(own.layout.inputs, timed_samples(own)), graded[0][0]
    scores = {
        "rows": [grader.rows() for grader, _ in graded],
        "rollouts": [rollouts for _, rollouts in graded if rollouts],
        "predict_seconds": seconds(lambda: model(timed, own.grid)) / sample_count(timed),
        "spectra": first.spectra(),
    }
    return scores, first.pictures(partial(_test_pair, model, own))


def _of_samples(model: Diffusion, store: Store, effort: Effort) -> Scored:
    """The truth for a sample is the solver's answer to its inputs."""
    count, started = min(store.samples.test, MOST_SAMPLES), time.perf_counter()
    drawn = model.draw(generator_for(0, 9), count)
    spent, fields = time.perf_counter() - started, with_true_outputs(store, drawn)
    outputs = {name: drawn[name] for name in store.layout.outputs}
    grader = Grader(store, mean_label(store), effort)
    grader.add(fields, outputs)

    def pair(index: int) -> tuple[Fields, Fields]:
        return select(fields, slice(index, index + 1)), select(outputs, slice(index, index + 1))

    scores = {
        "rows": [grader.rows()],
        "samples": sample_quality(store, drawn),
        "predict_seconds": spent / count,
        "spectra": grader.spectra(),
    }
    return scores, grader.pictures(pair)


def score_run(folder: Path, tests: Sequence[Path], progress: Progress) -> Scored:
    model, description = load_model(folder)
    training, stores = Training(**description["training"]), [Store(path) for path in tests]
    effort, own = (training.physics or Physics()).effort, stores[0]
    if isinstance(model, Diffusion):
        scores, pictures = _of_samples(model, own, effort)
    else:
        scores, pictures = _of_predictions(model, stores, effort, progress)
    rounds = description["ledger"]["rounds"]
    scores["rounds"] = graded_rounds(folder, rounds, own.spec, physics_grid(training, own.grid))
    return scores | {key: description[key] for key in ("labels", "ledger")}, pictures
