"""A field's size by shell of wavenumbers."""

import math

import numpy as np
import scipy.fft


def shell_power(frames: np.ndarray) -> np.ndarray:
    """|FFT|² by frame, summed over samples and over shells ⌊|k|⌋ below half the shortest side."""
    shape = frames.shape[2:]
    spectrum = scipy.fft.rfftn(frames, axes=range(2, frames.ndim))
    power = (spectrum.real**2 + spectrum.imag**2).sum(axis=0)
    if len(shape) > 1:
        power[..., 1:] *= 2  # the half that a real FFT leaves out: every quadrant counts
    waves = [np.minimum(np.arange(n), n - np.arange(n)) for n in shape[:-1]]
    squares = sum(k**2 for k in np.ix_(*waves, np.arange(shape[-1] // 2 + 1)))
    shells = np.sqrt(squares).astype(int).ravel()
    count = min(shape) // 2 + (len(shape) == 1)  # as PDEBench, which in 1-D keeps every bin
    return np.stack([np.bincount(shells, frame.ravel())[:count] for frame in power])


def amplitudes(frames: np.ndarray) -> list[float]:
    """The RMS that each shell of wavenumbers adds to a field shaped (sample, t, *space)."""
    power = shell_power(frames.astype(np.float64)).mean(axis=0) / len(frames)
    return (np.sqrt(power) / math.prod(frames.shape[2:])).tolist()


def spectrum_gap(found: np.ndarray, truth: np.ndarray) -> float:
    """The typical factor between two sets of amplitudes, less one, over the shells that matter."""
    matter = truth > 1e-4 * truth.max()
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.expm1(np.abs(np.log(found[matter] / truth[matter])).sum() / matter.sum()))
