"""Scoring predictions against one dataset's labels, a block of samples at a time."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physfeed.data.store import Store
from physfeed.evaluation.baselines import correction_alone
from physfeed.feedback.estimate import assess, distance
from physfeed.feedback.residual import relative_residual
from physfeed.numerics.batches import convert, relative_l2, split
from physfeed.numerics.grid import Fields
from physfeed.numerics.krylov import Effort
from physfeed.numerics.spectra import amplitudes
from physfeed.scoring import Scorer

BLOCK_POINTS = 2**17
# The estimate is graded on this many samples. It is solver work, and the dearest part here.
ESTIMATED_SAMPLES = 100


def _frames(field: Tensor, store: Store, name: str) -> np.ndarray:
    scored = store.layout.predicted(name, field)
    return (scored if store.grid.transient else scored[:, None]).numpy()


class Grader:
    def __init__(self, store: Store, mean: Fields, effort: Effort) -> None:
        self._store, self._mean, self._effort = store, mean, effort
        lengths = [axis.length for axis in store.grid.space]
        self._scorers = {name: Scorer(lengths) for name in store.layout.outputs}
        self._samples: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        self._estimates: list[Tensor] = []
        self._spectra: dict[str, dict[str, list[float]]] = {}

    def add(self, fields: Fields, prediction: Fields) -> None:
        parts = (split(side, self._store.grid.size, BLOCK_POINTS) for side in (fields, prediction))
        for pair in zip(*parts, strict=True):
            self._add(*pair)

    def _add(self, fields: Fields, prediction: Fields) -> None:
        store, layout, grid = self._store, self._store.layout, self._store.grid
        inputs = {name: fields[name] for name in layout.inputs}
        baselines = {"mean_baseline": self._mean} if self._mean else {}
        if store.spec.problem:
            problem, whole = store.spec.pde, convert(inputs | prediction, torch.float64)
            for name, values in relative_residual(problem, whole, grid).items():
                self._samples[name, "residual"].append(values.numpy())
            if sum(map(len, self._estimates)) < ESTIMATED_SAMPLES:
                estimate = assess(problem, whole, grid).estimate
                self._estimates.append(estimate / distance(layout, prediction, fields))
                baselines["correction_alone"] = correction_alone(
                    problem, inputs, grid, self._effort
                )
        for name, scorer in self._scorers.items():
            found, truth = (_frames(side[name], store, name) for side in (prediction, fields))
            self._samples[name, "rel_l2"].append(scorer.add(found, truth))
            if name not in self._spectra:
                parts = {"truth": truth, "prediction": found, "error": found - truth}
                self._spectra[name] = {n: amplitudes(part) for n, part in parts.items()}
            for column, guess in baselines.items():
                pair = (layout.predicted(name, field[name]) for field in (guess, fields))
                self._samples[name, column].append(relative_l2(*pair).numpy())

    def rows(self) -> list[dict[str, Any]]:
        ratios = torch.cat([torch.empty(0), *self._estimates])
        return [
            {
                "grid": str(self._store.grid),
                "field": name,
                **scorer.result(),
                **{
                    column: float(
                        np.concatenate(self._samples[name, column] or [np.full(1, np.nan)]).mean()
                    )
                    for column in ("residual", "mean_baseline", "correction_alone")
                },
                "estimate_within_20": float(((ratios - 1).abs() <= 0.2).double().mean()),
            }
            for name, scorer in self._scorers.items()
        ]

    def spectra(self) -> dict[str, dict[str, list[float]]]:
        """Of each field's truth, prediction and error, over the first block of samples."""
        return self._spectra

    def pictures(self, pair: Callable[[int], tuple[Fields, Fields]]) -> dict[str, np.ndarray]:
        """Truth and prediction of each field's median and worst sample, fetched by its number."""
        pictures = {}
        for name in self._store.layout.outputs:
            errors = np.nan_to_num(np.concatenate(self._samples[name, "rel_l2"]), nan=math.inf)
            order = np.argsort(errors)
            for rank, index in (("median", order[len(order) // 2]), ("worst", order[-1])):
                pictures[f"{rank}:{name}"] = torch.cat([side[name] for side in pair(index)]).numpy()
        return pictures
