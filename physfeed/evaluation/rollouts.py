"""How a prediction goes wrong with time: its error, correlation, spectrum and invariants."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from physfeed.data.store import Store
from physfeed.numerics.batches import convert, ratio
from physfeed.numerics.grid import Fields
from physfeed.numerics.spectra import amplitudes, spectrum_gap

CORRELATED = 0.8


def persistence(truth: Fields) -> Fields:
    return {name: field[:, :1].expand_as(field) for name, field in truth.items()}


def _correlation(found: Tensor, truth: Tensor) -> Tensor:
    first, second = (frames - frames.mean(dim=2, keepdim=True) for frames in (found, truth))
    scale = first.norm(dim=2) * second.norm(dim=2)
    return torch.where((found == truth).all(dim=2), 1, (first * second).sum(dim=2) / scale)


class RolloutScorer:
    """Takes blocks of samples. At each frame, a sample counts by its worst field."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._samples: dict[str, list[Tensor]] = defaultdict(list)
        self._drifts: dict[str, list[Tensor]] = defaultdict(list)
        self._power: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, fields: Fields, prediction: Fields) -> None:
        """`fields` has the inputs and the labels."""
        errors, correlations = [], []
        for name, predicted in prediction.items():
            found, truth = (field.flatten(2).double() for field in (predicted, fields[name]))
            errors.append(ratio((found - truth).norm(dim=2), truth.norm(dim=2)))
            correlations.append(_correlation(found, truth))
            late = slice(-max(1, found.shape[1] // 4), None)
            spectra = [amplitudes(field[:, late].numpy()) for field in (predicted, fields[name])]
            self._power[name].append(len(found) * torch.tensor(spectra) ** 2)
        self._samples["error"].append(torch.stack(errors).amax(dim=0))
        self._samples["correlation"].append(torch.stack(correlations).amin(dim=0))
        if self._store.spec.problem:
            whole = convert(fields | prediction, torch.float64)
            for law, invariant in self._store.spec.pde.invariants(whole, self._store.grid).items():
                if invariant.law:
                    self._drifts[law].append(invariant.violation)

    def result(self) -> dict[str, Any]:
        error, correlation = (torch.cat(self._samples[n]) for n in ("error", "correlation"))
        time = self._store.grid["t"]
        kept = (correlation[:, 1:] >= CORRELATED).cumprod(dim=1).sum(dim=1)
        spectra = {
            n: (torch.stack(parts).sum(dim=0) / len(error)).sqrt()
            for n, parts in self._power.items()
        }
        gaps = [spectrum_gap(*pair.numpy()) for pair in spectra.values()]
        return {
            "times": time.coordinates.tolist(),
            "error": error.mean(dim=0).tolist(),
            "correlated_for": float(kept.double().mean()) * time.spacing,
            "still_correlated": float((kept == time.intervals).double().mean()),
            "spectrum": next(iter(spectra.values()))[0].tolist(),
            "spectrum_gap": math.nan if any(map(math.isnan, gaps)) else max(gaps),
            "drift": {law: float(torch.cat(found).mean()) for law, found in self._drifts.items()},
        }
