"""Checks on every sample, from one pass over the data."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import xxhash
from torch import Tensor

from physfeed.data.store import Readable
from physfeed.feedback.correction import corrected
from physfeed.feedback.estimate import distance
from physfeed.feedback.residual import condition_gaps, worst_relative_residual
from physfeed.gates.chosen import read_samples
from physfeed.gates.diagnosis import rearrangement
from physfeed.gates.verdict import Verdict, every_sample, unjudged
from physfeed.numerics.batches import blockwise, largest, pieces, ratio, sample_count
from physfeed.numerics.grid import Fields
from physfeed.numerics.krylov import Effort
from physfeed.problems.base import Invariant
from physfeed.progress import Progress

CONDITION_LIMIT = 1e-5
BLOCK_POINTS = 2**18
SCREENING = Effort(iterations=10, tolerance=0.1)


@dataclass(frozen=True)
class Scan:
    """A few numbers for each stored sample."""

    sizes: Tensor
    """The largest magnitude, by sample and field."""
    condition_gap: Tensor
    repeated_frames: Tensor
    suspicion: Tensor
    digests: np.ndarray
    invariants: dict[str, Invariant]
    """Only for data from a file. A solver's are measured on its own grid."""


def _digests(inputs: Fields) -> list[bytes]:
    flat = [field.flatten(1).contiguous().numpy() for field in inputs.values()]
    return [
        xxhash.xxh3_128_digest(b"".join(field[sample].data for field in flat))
        for sample in range(sample_count(inputs))
    ]


def _repeats(field: Tensor, size: Tensor) -> Tensor:
    """Frames equal to the one before, amid change. A field that has come to rest has none."""
    change = torch.nn.functional.pad(field.diff(dim=1).flatten(2).abs_().amax(dim=2), (1, 1))
    beside = torch.maximum(change[:, :-2], change[:, 2:])
    return ((change[:, 1:-1] == 0) & (beside > 1e-4 * size[:, None])).sum(dim=1)


def _condition_gap(data: Readable, fields: Fields) -> Tensor:
    gaps = condition_gaps(data.layout, fields, data.grid)
    relative = [ratio(largest(gap), largest(fields[name])) for name, gap in gaps.items()]
    return torch.stack([torch.zeros(sample_count(fields)), *relative]).amax(dim=0)


def scan(data: Readable, progress: Progress) -> Scan:
    spec, layout, grid, total = data.spec, data.layout, data.grid, data.samples.total
    limits: dict[str, float] = {}

    def measure(fields: Fields) -> Fields:
        sizes = {name: largest(field) for name, field in fields.items()}
        none = torch.zeros(sample_count(fields))
        repeats = [_repeats(fields[n], sizes[n]) for n in layout.outputs if grid.transient]
        found = {
            "sizes": torch.stack(list(sizes.values()), dim=1),
            "condition_gap": _condition_gap(data, fields),
            "repeated_frames": torch.stack([none, *repeats]).amax(dim=0),
            "suspicion": worst_relative_residual(spec.pde, fields, grid) if spec.problem else none,
        }
        if spec.problem and spec.origin:
            for name, invariant in spec.pde.invariants(fields, grid).items():
                found[f"invariant:{name}"], limits[name] = invariant.violation, invariant.limit
            if not grid.transient:  # subsampling can drown the plain residual, but not δ
                repaired = corrected(spec.pde, fields, grid, SCREENING).value
                found["suspicion"] = distance(layout, fields, repaired)
        return found

    measured: Fields = {}
    digests = np.empty(total, dtype="S16")
    for piece in pieces(range(total), data.chunk):
        fields = data.read_unchecked([*layout.inputs, *layout.outputs], piece)
        for name, values in blockwise(measure, fields, grid.size, BLOCK_POINTS).items():
            if name not in measured:
                measured[name] = torch.empty(total, *values.shape[1:])
            measured[name][piece.start : piece.stop] = values
        digests[piece.start : piece.stop] = _digests({n: fields[n] for n in layout.inputs})
        progress(f"checked {piece.stop} of {total} samples")
    invariants = {
        n: Invariant(measured.pop(f"invariant:{n}"), limit) for n, limit in limits.items()
    }
    return Scan(digests=digests, invariants=invariants, **measured)


def finite(found: Scan) -> Verdict:
    return every_sample(
        "finite",
        (~found.sizes.isfinite()).sum(dim=1).float(),
        0,
        "fields of one sample that hold NaN or infinity",
        "The solve blew up, or part of the data is missing. Solve on a finer grid; if a chunk "
        "was lost, delete the store to rebuild it.",
    )


def magnitude(found: Scan) -> Verdict:
    """The limit follows the data's own spread, taken robustly, so wide ranges are no fault."""
    logs = torch.where(found.sizes.isfinite() & (found.sizes > 0), found.sizes.log(), math.nan)
    above = logs - logs.nanmedian(dim=0).values
    spread = 1.5 * above.abs().nanmedian(dim=0).values.nan_to_num()
    allowed = (10 * spread).clamp(min=math.log(30))
    return every_sample(
        "magnitude",
        (above.nan_to_num() - allowed).amax(dim=1).double().exp(),
        1,
        "a sample's largest value, over the most that the other samples make plausible",
        "A sample is huge beside the others: its solve blew up, or it holds a fill value.",
    )


def conditions(found: Scan, data: Readable) -> Verdict:
    filled = data.spec.origin.filled_sides if data.spec.origin else []
    held = {side for name in data.layout.outputs for side in data.layout.held_sides(name)}
    if not held - set(filled):
        return unjudged("walls_and_start", "the data has no wall or start whose value is known")
    verdict = every_sample(
        "walls_and_start",
        found.condition_gap,
        CONDITION_LIMIT,
        f"the largest departure from the given value on {', '.join(sorted(held - set(filled)))}, "
        "over the field's size",
        "The output must take its given values on the walls themselves, and its first frame must "
        "be the start. Look for walls that are shifted by a cell or periodic, swapped axes, and "
        "inputs and outputs that are out of step. For a file, see `placement`.",
    )
    if verdict.passed:
        return verdict
    fields = read_samples(data, verdict.failing[:4])
    cause = rearrangement(data.layout, fields, data.grid, partial(_condition_gap, data))
    return replace(verdict, diagnosis=cause)


def repeated_frames(found: Scan) -> Verdict:
    return every_sample(
        "repeated_frames",
        found.repeated_frames,
        0,
        "frames of one sample that equal the one before, while the field is changing",
        "A frame was saved twice, or a step was skipped.",
    )


def equations(measured: Invariant) -> Verdict:
    return every_sample(
        "equations",
        measured.violation,
        measured.limit,
        "the residual on the solver's grid, over the largest term",
        "Make solve() and equations() agree. For an under-resolved solve, use a finer solve_grid. "
        "A solver with another stencil agrees only to the size of its truncation error, which "
        "the problem states as residual_limit.",
    )


def invariant(name: str, measured: Invariant) -> Verdict:
    return every_sample(
        name,
        measured.violation,
        measured.limit,
        "how far the invariant is broken, over the field's size",
        "No true solution does this. The solve is unstable or under-resolved, or has a wrong sign.",
    )


def duplicates(found: Scan, data: Readable) -> Verdict:
    _, first, group = np.unique(found.digests, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[group] != np.arange(len(group))).tolist()

    def named(sample: int) -> str:
        split = next(name for name, span in data.samples.ranges.items() if sample in span)
        return f"{data.numbers[sample]} ({split})"

    return Verdict(
        "duplicates",
        len(repeats),
        0,
        not repeats,
        "samples whose inputs repeat an earlier one's, within or across splits",
        "Each sample needs inputs of its own. A sampler must draw from the generator that it is "
        "given, and vary enough for the grid.",
        repeats[-1] if repeats else None,
        tuple(repeats),
        f"{named(repeats[-1])} repeats {named(int(first[group[repeats[-1]]]))}" if repeats else "",
    )
