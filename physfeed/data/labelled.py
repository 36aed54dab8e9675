"""From a user's xarray Dataset to tensors on a grid, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import xarray as xr

from physfeed.data.spec import MAX_POINTS
from physfeed.data.store import coordinate_attributes
from physfeed.errors import PhysfeedError, nearest
from physfeed.numerics.batches import largest
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.layout import Layout


class LabelledInputs:
    """A dataset's inputs, read a block at a time. An axis that it lacks comes from `default`."""

    def __init__(self, dataset: xr.Dataset, layout: Layout, default: Grid) -> None:
        if not isinstance(dataset, xr.Dataset):
            raise PhysfeedError(f"expected an xarray Dataset with {', '.join(layout.inputs)}")
        self._dataset, self._layout = dataset, layout
        for name in layout.inputs:
            if name not in dataset:
                raise PhysfeedError(f"no input '{name}'. {nearest(name, map(str, dataset))}")
            if set(dataset[name].dims) - {"sample"} != set(layout.axes_of(name)):
                wanted = ("sample", *layout.axes_of(name))
                raise PhysfeedError(f"'{name}' has dimensions {dataset[name].dims}, not {wanted}")
        self._batched = any("sample" in dataset[name].dims for name in layout.inputs)
        self.count = dataset.sizes["sample"] if self._batched else 1
        self.grid = default.with_points(
            {n: dataset.sizes[n] for n in default.names if n in dataset.dims}
        )
        if not self.count or min(self.grid.shape) < 3 or self.grid.size > MAX_POINTS:
            raise PhysfeedError(
                f"got {self.count} samples on a {self.grid} grid. It takes at least one sample, "
                f"3 points an axis, and at most {MAX_POINTS:,} points a sample."
            )
        self._require_coordinates()

    def _require_coordinates(self) -> None:
        for axis in self.grid.axes:
            if axis.name not in self._dataset.indexes:
                continue
            found = self._dataset[axis.name].values
            if not np.allclose(found, axis.coordinates.numpy(), rtol=0, atol=1e-2 * axis.spacing):
                end = "without" if axis.kind == "periodic" else "with"
                raise PhysfeedError(
                    f"'{axis.name}' runs from {found[0]:g} to {found[-1]:g}. The model needs even "
                    f"steps from 0 to {axis.length:g}, {end} the far end."
                )

    def require_parameters(self, parameters: Mapping[str, Any]) -> None:
        """A dataset made for other parameter values would get the answer to another equation."""
        stated = self._dataset.attrs.get("parameters")
        if not isinstance(stated, Mapping):
            return
        for name in parameters.keys() & stated.keys():
            if stated[name] != parameters[name]:
                raise PhysfeedError(
                    f"the dataset has {name} = {stated[name]}, and the model was trained for "
                    f"{parameters[name]}. To use its inputs anyway, pass dataset.drop_attrs()."
                )

    def read(self, samples: range) -> Fields:
        fields = {}
        for name in self._layout.inputs:
            array = self._dataset[name]
            if "sample" in array.dims:
                array = array.isel(sample=slice(samples.start, samples.stop))
            else:
                array = array.expand_dims(sample=len(samples))
            values = np.array(array.transpose("sample", *self._layout.axes_of(name)), dtype=float)
            fields[name] = self._layout.shaped(name, values, self.grid, len(samples))
            if not (finite := torch.isfinite(largest(fields[name]))).all():
                first = samples[int(finite.int().argmin())]
                raise PhysfeedError(f"'{name}' holds NaN or infinity in sample {first}")
        return fields

    def labelled(self, arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
        """Output fields, and arrays of one value a sample, with the dataset's coordinates."""
        variables: dict[str, Any] = {}
        for name, values in arrays.items():
            if name in self._layout.outputs:
                units = {"units": self._layout.outputs[name].unit}
                variables[name] = (("sample", *self.grid.names), values, units)
            else:
                variables[name] = ("sample", values)
        coordinates: dict[Any, Any] = {
            axis.name: (
                axis.name,
                axis.coordinates.numpy(),
                coordinate_attributes(self.grid, axis.name),
            )
            for axis in self.grid.axes
        }
        for coordinate in self._dataset.coords.values():
            if coordinate.dims == ("sample",) and self._batched:
                coordinates[coordinate.name] = ("sample", coordinate.values)
        result = xr.Dataset(variables, coordinates)
        return result if self._batched else result.isel(sample=0)
