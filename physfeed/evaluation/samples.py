"""Judging a diffusion model's samples. A low residual alone is easy to fake, so there is more."""

import math

import numpy as np
import torch
from torch import Tensor

from physfeed.data.store import Store
from physfeed.feedback.newton import solve
from physfeed.feedback.residual import source_relative_residual
from physfeed.numerics.batches import convert, sample_count
from physfeed.numerics.grid import Fields
from physfeed.numerics.spectra import amplitudes, spectrum_gap

MOST_SAMPLES = 256


def with_true_outputs(store: Store, drawn: Fields) -> Fields:
    """The drawn inputs, and what the solver gives for them."""
    inputs = {name: drawn[name] for name in store.layout.inputs}
    solved = solve(store.spec.pde, convert(inputs, torch.float64), store.grid)
    return inputs | convert(solved, torch.float32)


def _spread(field: Tensor) -> float:
    """The mean distance between two samples."""
    return float(torch.pdist(field.flatten(1)).mean()) if len(field) > 1 else math.nan


def _spectrum(field: Tensor) -> np.ndarray:
    return np.array(amplitudes(field[:, None].numpy()))


def sample_quality(store: Store, drawn: Fields) -> dict[str, float]:
    """Against as many test samples. `diversity` is 1, and `spectrum_gap` 0, for a perfect match."""
    real = store.read(drawn, store.samples.ranges["test"][: sample_count(drawn)])
    residuals = source_relative_residual(store.spec.pde, convert(drawn, torch.float64), store.grid)
    found = {"residual": float(residuals.mean())}
    for name, field in drawn.items():
        found[f"diversity_{name}"] = _spread(field) / (_spread(real[name]) or math.nan)
        found[f"spectrum_gap_{name}"] = spectrum_gap(_spectrum(field), _spectrum(real[name]))
    return found
