"""Opening each kind of file lazily, and without running any code that it holds."""

import pickle
import shutil
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import torch

from physfeed.data.exchange import open_labelled
from physfeed.data.sources import published
from physfeed.data.sources.contents import Array, Contents
from physfeed.errors import PhysfeedError
from physfeed.problems.lookup import builtin_names

DIMENSIONS = {"time": "t"}


def _numeric(named: dict[str, Any]) -> Contents:
    return Contents({name: Array.of(v) for name, v in named.items() if v.dtype.kind in "biuf"})


def _labelled(path: Path) -> Contents:
    dataset = open_labelled(path)
    contents = Contents({})
    for name, variable in dataset.data_vars.items():
        if variable.dtype.kind in "biuf":
            dims = [DIMENSIONS.get(str(dim), str(dim)) for dim in variable.dims]
            unit = str(variable.attrs.get("units", "1"))
            contents.arrays[str(name)] = replace(Array.of(variable.variable, dims), unit=unit)
    for name, coordinate in dataset.coords.items():
        if name in dataset.dims and coordinate.dtype.kind in "iuf":
            axis = DIMENSIONS.get(str(name), str(name))
            contents.coordinates[axis] = coordinate.values
            contents.periodic += [axis] * (coordinate.attrs.get("kind") == "periodic")
    if "split" in dataset.variables:
        contents.splits = list(map(str, dataset["split"].values))
    attributes = dataset.attrs
    if isinstance(attributes.get("layout"), dict):
        contents.inputs, contents.outputs = (
            list(attributes["layout"][k]) for k in ("inputs", "outputs")
        )
        contents.parameters = dict(attributes.get("parameters", {}))
        # A path to a user's problem is never followed from a file.
        contents.problem = (
            attributes.get("problem") if attributes.get("problem") in builtin_names() else None
        )
        contents.notes.append("Recognised a physfeed dataset.")
    return contents


def _npz(path: Path) -> Contents:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            # Unpacked to a scratch file and mapped, as np.load would hold it all in memory.
            with tempfile.NamedTemporaryFile() as scratch, archive.open(member) as packed:
                shutil.copyfileobj(packed, scratch)
                scratch.flush()
                arrays[member.removesuffix(".npy")] = np.load(scratch.name, mmap_mode="r")
    return published.paired(_numeric(arrays))


def _torch(path: Path) -> Contents:
    try:
        loaded = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        raise PhysfeedError(
            "it holds more than tensors, and loading that could run code. Save a dict of tensors."
        ) from None
    if not isinstance(loaded, dict):
        raise PhysfeedError(f"it holds a {type(loaded).__name__}, not a dict of tensors")
    tensors = {
        str(k): torch.as_tensor(v) for k, v in loaded.items() if isinstance(v, torch.Tensor | float)
    }
    arrays = {
        k: (v.float() if v.dtype == torch.bfloat16 else v).detach().numpy()
        for k, v in tensors.items()
    }
    return published.neuraloperator(_numeric(arrays))


def _matlab(path: Path) -> Contents:
    if not h5py.is_hdf5(path):
        loaded = scipy.io.loadmat(path)
        return published.paired(
            _numeric({k: v for k, v in loaded.items() if isinstance(v, np.ndarray)})
        )
    contents = _numeric({k: v for k, v in h5py.File(path).items() if isinstance(v, h5py.Dataset)})
    contents.arrays = {name: array.reversed() for name, array in contents.arrays.items()}
    contents.notes.append("A MATLAB 7.3 file stores its axes in reverse; they were turned back.")
    return published.paired(contents)


def _hdf5(path: Path) -> Contents:
    file = h5py.File(path)
    for recognise in (published.well, published.pdebench):
        if contents := recognise(file):
            return contents
    return published.paired(
        _numeric({k: v for k, v in file.items() if isinstance(v, h5py.Dataset)})
    )


READERS = {
    **dict.fromkeys((".zarr", ".nc", ".nc4"), _labelled),
    **dict.fromkeys((".pt", ".pth"), _torch),
    **dict.fromkeys((".h5", ".hdf5"), _hdf5),
    ".npz": _npz,
    ".mat": _matlab,
}


def read_contents(path: Path) -> Contents:
    if not path.exists():
        raise PhysfeedError(f"there is no file {path}")
    reader = _labelled if path.is_dir() else READERS.get(path.suffix.lower())
    if reader is None:
        raise PhysfeedError(f"cannot read {path}: its name must end in one of {', '.join(READERS)}")
    try:
        return reader(path)
    except Exception as error:  # each library has errors of its own for a cut-off or foreign file
        raise PhysfeedError(f"cannot read {path}: {error}") from error
