"""The zarr layout of a dataset. docs/data.md describes it."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
import zarr
from torch import Tensor
from zarr.codecs import ZstdCodec

from physfeed.data.spec import DatasetSpec, Splits, chunk_samples
from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import largest, pieces
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Invariant
from physfeed.problems.layout import Layout

FORMAT_VERSION = 1
# Floats barely compress, so the level is the quick one. Without the checksum, a flipped bit
# would read back as a wrong number.
_CODEC = ZstdCodec(level=-200, checksum=True)


def coordinate_attributes(grid: Grid, name: str) -> dict[str, Any]:
    return {"kind": grid[name].kind, "length": grid[name].length}


class Readable(Protocol):
    """What the gates need of a dataset."""

    spec: DatasetSpec
    layout: Layout
    grid: Grid
    samples: Splits
    chunk: int

    @property
    def numbers(self) -> np.ndarray: ...

    def read_unchecked(self, names: Iterable[str], samples: range) -> Fields: ...


class StoreWriter:
    """Creates a store of full size and fills in the chunks that it is given."""

    def __init__(self, path: Path, spec: DatasetSpec) -> None:
        self._spec, self._path, layout = spec, path, spec.layout
        quantities = {**layout.inputs, **layout.outputs}
        described = layout.model_dump(mode="json")
        self._group = zarr.create_group(
            path,
            attributes={
                "format_version": FORMAT_VERSION,
                "equation": spec.equation,
                "units": {name: quantity.unit for name, quantity in quantities.items()},
                "boundaries": described["conditions"],
                "layout": described,
                **spec.model_dump(mode="json", exclude=set() if spec.origin else {"origin"}),
            },
        )
        labels = "split source_index" if spec.origin else "split"
        self._arrays = {
            name: self._create(name, layout.axes_of(name), units=q.unit, coordinates=labels)
            for name, q in quantities.items()
        }

    def _create(self, name: str, axes: tuple[str, ...], **attributes: Any) -> Any:
        grid = self._spec.stored_grid
        shape = tuple(grid[axis].points for axis in axes)
        total = self._spec.samples.total
        return self._group.create_array(
            name,
            shape=(total, *shape),
            chunks=(min(chunk_samples(grid), total), *shape),
            dtype="float32",
            fill_value=np.nan,  # so that a missing chunk cannot pass for zeros
            compressors=_CODEC,
            dimension_names=("sample", *axes),
            attributes=attributes,
            config={"write_empty_chunks": True},
        )

    def write(self, samples: range, fields: Fields, audit: Mapping[str, Invariant]) -> None:
        for name, measured in audit.items():
            if f"audit/{name}" not in self._arrays:
                self._arrays[f"audit/{name}"] = self._create(
                    f"audit/{name}", (), limit=measured.limit
                )
        values = {**fields, **{f"audit/{name}": m.violation for name, m in audit.items()}}
        for name, field in values.items():
            array = self._arrays[name]
            array[samples.start : samples.stop] = (
                field.float().numpy().reshape(-1, *array.shape[1:])
            )

    def describe(self, source_index: np.ndarray | None = None) -> None:
        """Add the coordinates and the index of arrays. One shard does this for all."""
        grid, ranges = self._spec.stored_grid, self._spec.samples.ranges
        for axis in grid.axes:
            self._group.create_array(
                axis.name,
                data=axis.coordinates.numpy(),
                fill_value=np.nan,
                compressors=_CODEC,
                dimension_names=(axis.name,),
                attributes=coordinate_attributes(grid, axis.name),
            )
        labels = np.repeat(list(ranges), [len(span) for span in ranges.values()])
        split = self._group.create_array(
            "split", shape=labels.shape, dtype=str, compressors=_CODEC, dimension_names=("sample",)
        )
        split[:] = labels
        if source_index is not None:
            self._group.create_array(
                "source_index", data=source_index, compressors=_CODEC, dimension_names=("sample",)
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(self._path)


class Store:
    """Reads fields as float32 tensors, a few chunks at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._group: Any = zarr.open_consolidated(path, mode="r")
        attributes = dict(self._group.attrs)
        if attributes.get("format_version") != FORMAT_VERSION:
            raise PhysfeedError(
                f"{path} has format version {attributes.get('format_version')}, "
                f"and this release reads version {FORMAT_VERSION}"
            )
        self.spec = DatasetSpec(**{key: attributes.get(key) for key in DatasetSpec.model_fields})
        self.layout = Layout.model_validate(attributes["layout"])
        self.grid = self.layout.grid(self.spec.grid)
        self.samples: Splits = self.spec.samples
        self.chunk = chunk_samples(self.grid)

    def _array(self, name: str, samples: range) -> np.ndarray:
        try:
            return self._group[name][samples.start : samples.stop]
        except (RuntimeError, ValueError) as error:
            raise self._damaged(f"'{name}' fails its checksum ({error})", samples.start) from error

    def _damaged(self, cause: str, sample: int) -> PhysfeedError:
        return PhysfeedError(
            f"the dataset is damaged from sample {sample}: {cause}. "
            f"Delete {self.path.resolve()} and run again to rebuild it."
        )

    @property
    def numbers(self) -> np.ndarray:
        """What messages call each sample: its place in the file that it came from, if any."""
        return self._group["source_index"][:] if self.spec.origin else np.arange(self.samples.total)

    def read_unchecked(self, names: Iterable[str], samples: range) -> Fields:
        return {
            name: self.layout.shaped(name, self._array(name, samples), self.grid, len(samples))
            for name in names
        }

    def read(self, names: Iterable[str], samples: range) -> Fields:
        fields = self.read_unchecked(names, samples)
        for name, field in fields.items():
            if not (finite := torch.isfinite(largest(field))).all():
                first = samples[int(finite.int().argmin())]
                raise self._damaged(f"'{name}' is missing or not finite", first)
        return fields

    def blocks(self, names: Iterable[str], samples: range) -> Iterator[Fields]:
        names = list(names)
        return (self.read(names, piece) for piece in pieces(samples, self.chunk))

    def audit(self) -> dict[str, Invariant]:
        """What was measured on the solver's own grid and steps, before subsampling."""

        def measured(name: str) -> Tensor:
            return torch.from_numpy(self._array(f"audit/{name}", range(self.samples.total)))

        arrays = sorted(self._group["audit"].arrays(), key=lambda item: item[0])
        return {name: Invariant(measured(name), array.attrs["limit"]) for name, array in arrays}
