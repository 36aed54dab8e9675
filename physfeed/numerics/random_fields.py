"""Random functions with a fixed number of modes, so one draw is the same function on any grid."""

from functools import lru_cache

import numpy as np

from physfeed.numerics.grid import Axis, Grid


@lru_cache(maxsize=32)
def _waves(axis: Axis, modes: int) -> np.ndarray:
    """Orthonormal waves on the unit interval, one a row."""
    x = axis.fractions.numpy()
    if axis.kind == "periodic":
        phase = 2 * np.pi * np.outer(np.arange(1, modes + 1), x)
        return np.sqrt(2) * np.concatenate([np.cos(phase), np.sin(phase)])
    waves = np.sqrt(2) * np.cos(np.pi * np.outer(np.arange(modes), x))
    waves[0] = 1
    return waves


def fourier_series(rng: np.random.Generator, axis: Axis, deviations: np.ndarray) -> np.ndarray:
    """A Gaussian field on a periodic axis. `deviations[k - 1]` is the amplitude of mode k."""
    amplitudes = np.tile(deviations, 2) * rng.standard_normal(2 * len(deviations))
    return amplitudes @ _waves(axis, len(deviations))


def cosine_series(
    rng: np.random.Generator, axes: tuple[Axis, ...], deviations: np.ndarray
) -> np.ndarray:
    """A Gaussian field between walls. `deviations[i, j]` is the amplitude of that cosine mode."""
    field = deviations * rng.standard_normal(deviations.shape)
    for axis, modes in zip(axes, deviations.shape, strict=True):
        field = np.tensordot(field, _waves(axis, modes), axes=(0, 0))
    return field


def smooth_field(rng: np.random.Generator, grid: Grid, modes: int = 6) -> np.ndarray:
    """A Gaussian field over the space axes, of deviation about 1. It is flat against each wall."""
    waves = [_waves(axis, modes) for axis in grid.space]
    numbers = [np.arange(len(rows)) % modes for rows in waves]
    deviations = np.exp(-sum((2 * k / modes) ** 2 for k in np.ix_(*numbers)))
    field = rng.standard_normal(deviations.shape) * deviations / np.linalg.norm(deviations)
    for rows in waves:
        field = np.tensordot(field, rows, axes=(0, 0))
    return field
