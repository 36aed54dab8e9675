"""Errors against a reference: relative L2, and the metrics of PDEBench (arXiv 2210.07182)."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xarray as xr

from physfeed.errors import PhysfeedError
from physfeed.numerics.spectra import shell_power

BANDS = {"frmse_low": slice(0, 4), "frmse_mid": slice(4, 12), "frmse_high": slice(12, None)}
BLOCK_VALUES = 2**21


def _edge_rms(error: np.ndarray) -> np.ndarray:
    """Over both ends of every space axis, so a corner counts once for each side that it is on."""
    if not error.size:
        return np.full(error.shape[:2], np.nan)
    sides = [
        error.take([0, -1], axis=axis).reshape(*error.shape[:2], -1)
        for axis in range(2, error.ndim)
    ]
    return np.sqrt(np.mean(np.concatenate(sides, axis=2) ** 2, axis=2))


def _relative(error: np.ndarray, size: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(error == 0, 0, error / size)


class Scorer:
    """Takes blocks shaped (sample, t, *space), so that memory does not grow with the samples."""

    def __init__(self, lengths: Sequence[float]) -> None:
        self._volume = math.prod(lengths)
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))
        self._largest = np.zeros(())
        self._samples = self._points = 0

    def add(self, prediction: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Returns each sample's relative L2 error."""
        target = target.astype(np.float64)
        error = prediction - target
        space = tuple(range(2, error.ndim))
        square, size = np.mean(error**2, axis=space), np.mean(target**2, axis=space)
        rel_l2 = np.sqrt(_relative(square.sum(axis=1), size.sum(axis=1)))
        by_sample = {
            "rel_l2": rel_l2,
            "rmse": np.sqrt(square),
            "nrmse": np.sqrt(_relative(square, size)),
            "mean_square": error.mean(axis=space) ** 2,
            "brmse": _edge_rms(error),
            "brmse_inner": _edge_rms(error[(..., *[slice(1, -1)] * len(space))]),
        }
        for name, values in by_sample.items():
            self._sums[name] = self._sums[name] + values.sum(axis=0)
        self._sums["power"] = self._sums["power"] + shell_power(error)
        self._largest = np.maximum(self._largest, np.abs(error).max(axis=(0, *space)))
        self._samples += len(error)
        self._points = math.prod(error.shape[2:])
        return rel_l2

    def result(self) -> dict[str, float]:
        mean = {name: total / self._samples for name, total in self._sums.items()}
        spectrum = np.sqrt(mean["power"]) * self._volume / self._points
        bands = {name: spectrum[:, band] for name, band in BANDS.items()}
        by_frame = {
            **{name: mean[name] for name in ("rel_l2", "rmse", "nrmse")},
            "max_error": self._largest,
            "crmse": np.sqrt(mean["mean_square"]),
            **{name: mean[name] for name in ("brmse", "brmse_inner")},
            **bands,
        }
        return {
            n: float(values.mean()) if values.size else math.nan for n, values in by_frame.items()
        }


def _matched(prediction: xr.DataArray, target: xr.DataArray) -> None:
    if not isinstance(prediction, xr.DataArray) or not isinstance(target, xr.DataArray):
        raise PhysfeedError("metrics takes two xarray DataArrays, such as dataset['pressure']")
    if dict(prediction.sizes) != dict(target.sizes):
        raise PhysfeedError(
            f"the prediction has sizes {dict(prediction.sizes)}, the target {dict(target.sizes)}"
        )
    if not target.size:
        raise PhysfeedError(f"there is nothing to score: sizes are {dict(target.sizes)}")
    for name in set(prediction.indexes) & set(target.indexes):
        ours, theirs = prediction[name].values, target[name].values
        if ours.dtype.kind == "f":
            same = np.allclose(ours, theirs, rtol=0, atol=1e-6 * np.abs(ours).max())
        else:
            same = np.array_equal(ours, theirs)
        if not same:
            raise PhysfeedError(f"the prediction and the target differ in coordinate '{name}'")


def metrics(prediction: xr.DataArray, target: xr.DataArray) -> dict[str, float]:
    """Score every frame passed. Dimensions are `sample` and `t` (both optional), and x, y, z.

    fRMSE is scaled by the domain's size: each coordinate's `length` attribute, or else 1.
    """
    _matched(prediction, target)
    space = [name for name in "xyz" if name in target.dims]
    if not space or set(target.dims) - {"sample", "t", *space}:
        raise PhysfeedError(
            f"dimensions must be sample, t and one or more of x, y, z, not {target.dims}"
        )
    scorer = Scorer([target[name].attrs.get("length", 1.0) for name in space])
    count = target.sizes.get("sample", 1)
    step = max(1, BLOCK_VALUES * count // target.size)

    def block(array: xr.DataArray, start: int) -> np.ndarray:
        part = array.isel(sample=slice(start, start + step), missing_dims="ignore")
        absent = [name for name in ("sample", "t") if name not in part.dims]
        return part.expand_dims(absent).transpose("sample", "t", *space).values

    for start in range(0, count, step):
        scorer.add(block(prediction, start), block(target, start))
    return scorer.result()
