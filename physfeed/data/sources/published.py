"""The layouts of public datasets. Each says, in its notes, what it assumed."""

import math
from itertools import product
from typing import Any

import h5py
import numpy as np

from physfeed.data.sources.contents import Array, Contents, Index
from physfeed.errors import PhysfeedError

PAIRS = (("x", "y"), ("a", "u"), ("coeff", "sol"), ("input", "output"))


def paired(contents: Contents) -> Contents:
    """The input and output names of the neuraloperator, FNO and PINO files."""
    arrays = contents.arrays
    found = [
        pair
        for pair in PAIRS
        if all(name in arrays and len(arrays[name].shape) > 1 for name in pair)
    ]
    if len(found) == 1:
        contents.inputs, contents.outputs = ([name] for name in found[0])
        contents.notes.append("Took '{}' as the input and '{}' as the output.".format(*found[0]))
    if "visc" in arrays and math.prod(arrays["visc"].shape) == 1:
        visc = arrays.pop("visc")
        contents.parameters["viscosity"] = float(visc.get((0,) * len(visc.shape)))
    for axis in "txyz":
        if axis in arrays and len(arrays[axis].shape) == 1:
            contents.coordinates[axis] = np.asarray(arrays.pop(axis).get((slice(None),)))
    return contents


def neuraloperator(contents: Contents) -> Contents:
    if paired(contents).outputs == ["y"]:
        contents.placement = "no_far_wall"
        contents.notes.insert(0, "Recognised neuraloperator's layout.")
    return contents


def _per_group(file: h5py.File, groups: list[str]) -> Array:
    first = file[groups[0]]["data"]

    def get(index: Index) -> np.ndarray:
        return np.stack([file[group]["data"][index[1:]] for group in groups[index[0]]])

    return Array((len(groups), *first.shape), first.dtype, get)


def pdebench(file: h5py.File) -> Contents | None:
    contents = Contents({}, placement="centres", notes=["Recognised PDEBench's layout."])
    groups = sorted((name for name in file if name.isdecimal()), key=int)
    if groups and "data" in file[groups[0]]:
        data, grid = _per_group(file, groups), file[groups[0]]["grid"]
        dims = ("sample", "t", *"xyz"[: len(data.shape) - 3])
        for channel in range(data.shape[-1]):
            contents.arrays[f"data_{channel}"] = data.at(len(dims), channel).named(*dims)
        contents.outputs = list(contents.arrays)
        contents.coordinates = {axis: grid[axis][:] for axis in dims[1:]}
        return contents
    if "tensor" not in file or "x-coordinate" not in file:
        return None
    tensor, space = Array.of(file["tensor"]), "xyz"[: file["tensor"].ndim - 2]
    contents.outputs = ["tensor"]
    contents.coordinates = {
        axis: file[f"{axis}-coordinate"][:] for axis in space if f"{axis}-coordinate" in file
    }
    if "nu" in file:
        contents.inputs = ["nu"]
        contents.arrays["nu"] = Array.of(file["nu"], ("sample", *space))
        contents.arrays["tensor"] = tensor.at(1, 0).named("sample", *space)
    else:
        contents.arrays["tensor"] = tensor.named("sample", "t", *space)
        contents.coordinates["t"] = file["t-coordinate"][: tensor.shape[1]]  # it has one too many
        contents.periodic = list(space)
    if "beta" in file.attrs and "nu" in file:
        contents.parameters["forcing"] = float(file.attrs["beta"])
    if "Nu" in file.attrs:
        contents.parameters["viscosity"] = float(file.attrs["Nu"]) / math.pi
        contents.notes.append("Its viscosity is the attribute Nu divided by π.")
    return contents


def _texts(values: Any) -> list[str]:
    return [v.decode() if isinstance(v, bytes) else str(v) for v in np.atleast_1d(values)]


def _well_dims(values: h5py.Dataset, space: list[str], rank: int) -> list[str]:
    dims = ["sample"] * bool(values.attrs.get("sample_varying", True))
    dims += ["t"] * bool(values.attrs.get("time_varying", True))
    if values.ndim - rank - len(dims) == len(space):
        return dims + space
    varying = values.attrs.get("dim_varying", [True] * len(space))
    return dims + [axis for axis, varies in zip(space, varying, strict=False) if varies]


def well(file: h5py.File) -> Contents | None:
    if "dimensions" not in file or "t0_fields" not in file:
        return None
    if _texts(file.attrs.get("grid_type", "cartesian")) != ["cartesian"]:
        raise PhysfeedError("its grid is not Cartesian")
    dimensions = file["dimensions"]
    axes = dict(zip(_texts(dimensions.attrs["spatial_dims"]), "xyz", strict=False))
    contents = Contents({}, notes=["Recognised The Well's layout; fields that change are outputs."])
    contents.trajectories = True
    for name, axis in {**axes, "time": "t"}.items():
        contents.coordinates[axis] = np.atleast_2d(dimensions[name][:])[0]
    for condition in file.get("boundary_conditions", {}).values():
        if _texts(condition.attrs["bc_type"])[0].lower() == "periodic":
            contents.periodic += [axes[name] for name in _texts(condition.attrs["associated_dims"])]
    space = list(axes.values())
    for rank in range(3):
        for name, values in file.get(f"t{rank}_fields", {}).items():
            dims = _well_dims(values, space, rank)
            for component in product(range(len(space)), repeat=rank):
                array = Array.of(values)
                for position in component:
                    array = array.at(len(dims), position)
                label = "_".join([name, *(space[position] for position in component)])
                contents.arrays[label] = array.named(*dims)
                (contents.outputs if "t" in dims else contents.inputs).append(label)
    for name, values in file.get("scalars", {}).items():
        if values.attrs.get("sample_varying") and not values.attrs.get("time_varying"):
            contents.arrays[name] = Array.of(values, ("sample",))
            contents.inputs.append(name)
        elif values.size == 1:
            contents.parameters[name] = np.asarray(values).item()
    return contents
