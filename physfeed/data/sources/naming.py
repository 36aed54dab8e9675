"""Which of a file's arrays is which field, and which axis is which. It asks rather than guess."""

import numpy as np

from physfeed.data.sources.contents import Array, Contents
from physfeed.data.spec import Source
from physfeed.errors import PhysfeedError, nearest
from physfeed.numerics.grid import AXIS_ORDER
from physfeed.problems.layout import Layout, Value

KNOWN = {"sample", *AXIS_ORDER}


def _choose(
    contents: Contents, role: str, asked: list[str], wanted: list[str] | None
) -> dict[str, Array]:
    """The arrays for the `wanted` fields, or with no problem, under their own names."""
    by_name = wanted and all(name in contents.arrays for name in wanted)
    names = asked or (wanted if by_name else None) or getattr(contents, role)
    for name in names:
        if name not in contents.arrays:
            raise PhysfeedError(f"there is no array '{name}'. {nearest(name, contents.arrays)}")
    if wanted is None:
        wanted = [
            name if name.isidentifier() and name not in KNOWN else f"{role[:-1]}_{i}"
            for i, name in enumerate(names)
        ]
    if len(names) != len(wanted) or (role == "outputs" and not names):
        needs = f" for {', '.join(wanted)}" if wanted else ""
        raise PhysfeedError(f"set `{role}` to the arrays to use{needs}. {contents.listing()}")
    return {
        field: contents.arrays[name].squeezed() for field, name in zip(wanted, names, strict=True)
    }


def _labelled(array: Array) -> bool:
    return array.dims is not None and set(array.dims) <= KNOWN


def _output_dims(
    output: Array, inputs: list[Array], layout: Layout | None
) -> tuple[str, ...] | None:
    """Unlabelled axes are time if the inputs lack them, and else space, in order."""
    count, *shape = output.shape
    fields = {array.shape[1:] for array in inputs if len(array.shape) > 1}
    space = len(shape)
    if output.dims is not None or any(array.shape[0] != count for array in inputs):
        return None
    if fields == {tuple(shape)} and (layout is None or "t" not in layout.domain):
        return ("sample", *"xyz"[:space]) if space <= 3 else None
    places = [i for i in range(space) if fields == {(*shape[:i], *shape[i + 1 :])}]
    if len(places) != 1:
        return None
    dims = list("xyz"[: space - 1])
    dims.insert(places[0], "t")
    return ("sample", *dims)


def _input_dims(name: str, array: Array, output: Array, stored: tuple[str, ...] | None) -> Array:
    assert output.dims is not None
    if _labelled(array):
        return array
    if array.dims and stored and set(array.dims) <= set(stored):
        return array.named(*(output.dims[stored.index(dim)] for dim in array.dims))
    for dims in (output.dims, tuple(d for d in output.dims if d != "t"), ("sample",)):
        if array.shape == tuple(output.sizes[dim] for dim in dims):
            return array.named(*dims)
    raise PhysfeedError(f"input '{name}' has shape {array.shape}, but the output {output.sizes}")


def _equal(first: Array, second: Array) -> bool:
    return first.sizes == second.sizes and np.array_equal(first.samples(0, 1), second.samples(0, 1))


def name_fields(
    contents: Contents, source: Source, layout: Layout | None
) -> tuple[dict[str, Array], dict[str, Array], dict[str, str]]:
    """Inputs and outputs with named axes, and for each output the input that is its start."""
    outputs = _choose(contents, "outputs", source.outputs, list(layout.outputs) if layout else None)
    starts = {name: f"{name}_start" for name in outputs}
    wanted = None
    if layout:
        at_start = {name: layout.conditions[name].get("t-") for name in outputs}
        starts = {
            n: c.value
            for n, c in at_start.items()
            if isinstance(c, Value) and isinstance(c.value, str)
        }
        wanted = list(layout.inputs)
        listed = source.inputs or contents.inputs
        if len(listed) < len(wanted):  # the starts can come from the first frame
            wanted = [n for n in wanted if n not in starts.values() or n in contents.arrays]
    inputs = {} if wanted == [] else _choose(contents, "inputs", source.inputs, wanted)

    first = next(iter(outputs.values()))
    stored = first.dims
    dims = tuple(source.dims) or (
        stored if _labelled(first) else _output_dims(first, list(inputs.values()), layout)
    )
    if (
        dims is None
        or len(set(dims)) != len(first.shape)
        or len(dims) != len(first.shape)
        or "sample" not in dims
    ):
        raise PhysfeedError(
            f"set `dims` to the axes of an output, such as [sample, t, x]. {contents.listing()}"
        )
    if dims != stored:
        contents.notes.append(f"Took an output's axes as ({', '.join(dims)}).")
        renamed = dict(zip(stored or (), dims, strict=False))
        contents.coordinates = {renamed.get(k, k): v for k, v in contents.coordinates.items()}
    first = first.named(*dims)
    for name, array in outputs.items():
        outputs[name] = array if _labelled(array) and not source.dims else array.named(*dims)
        if len(array.shape) != len(dims) or outputs[name].sizes != first.sizes:
            raise PhysfeedError(f"the outputs differ in shape. {contents.listing()}")
    inputs = {name: _input_dims(name, array, first, stored) for name, array in inputs.items()}
    if "t" not in dims:
        return inputs, outputs, {}
    frames = {n: array.at((array.dims or ()).index("t"), 0) for n, array in outputs.items()}
    if layout is None:
        same = {n: i for n, f in frames.items() for i, array in inputs.items() if _equal(f, array)}
        # Where the file's own inputs define the task, a first frame would give the answer away.
        starts = same if inputs and not contents.trajectories else starts | same
    for name, start in starts.items():
        if start not in inputs:
            inputs[start] = frames[name]
            contents.notes.append(f"Took the first frame of '{name}' as the input '{start}'.")
    return inputs, outputs, starts
