"""Opening and saving users' xarray files."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from physfeed.errors import PhysfeedError, nearest
from physfeed.files import written_aside


def open_labelled(path: Path, split: str | None = None) -> xr.Dataset:
    """Lazily: values are read as they are used."""
    if not path.exists():
        raise PhysfeedError(f"there is no file {path}")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to open Zarr store with consolidated")
            dataset = xr.open_dataset(path, engine="zarr" if path.is_dir() else None, cache=False)
    except (ValueError, OSError) as error:
        raise PhysfeedError(f"{path} is not a zarr store or a NetCDF file") from error
    if split is None:
        return dataset
    labels = dataset["split"].values.tolist() if "split" in dataset.variables else []
    if split not in labels:
        raise PhysfeedError(
            f"{path} has no split '{split}'. {nearest(split, dict.fromkeys(labels))}"
        )
    return dataset.isel(sample=np.flatnonzero([label == split for label in labels]))


def check_new(path: Path) -> None:
    if path.suffix not in (".zarr", ".nc"):
        raise PhysfeedError(f"the output's name must end in .zarr or .nc, unlike {path}")
    if path.exists():
        raise PhysfeedError(f"{path} exists already; remove it, or choose another name")


def save_labelled(dataset: xr.Dataset, path: Path) -> None:
    text = {n: c.astype(object) for n, c in dataset.coords.items() if c.dtype.kind in "TU"}
    dataset = dataset.assign_coords(text)
    with written_aside(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        if path.suffix == ".zarr":
            dataset.to_zarr(scratch)
        else:
            dataset.to_netcdf(scratch, engine="h5netcdf")
