"""Checks on every sample, from one pass over the store."""

from dataclasses import dataclass

import numpy as np
import torch
import xxhash
from torch import Tensor

from physfeed.data.store import Store
from physfeed.feedback.residual import condition_gaps, worst_relative_residual
from physfeed.gates.verdict import Verdict, every_sample
from physfeed.numerics.batches import blockwise, largest, pieces, ratio, sample_count
from physfeed.numerics.grid import Fields
from physfeed.problems.base import Invariant, Problem
from physfeed.progress import Progress

CONDITION_LIMIT = 1e-5


@dataclass(frozen=True)
class Scan:
    """A few numbers for each stored sample."""

    not_finite: Tensor
    condition_gap: Tensor
    residual: Tensor
    digests: np.ndarray


def _digests(inputs: Fields) -> list[bytes]:
    flat = [field.flatten(1).contiguous().numpy() for field in inputs.values()]
    return [
        xxhash.xxh3_128_digest(b"".join(field[sample].data for field in flat))
        for sample in range(sample_count(inputs))
    ]


def scan(store: Store, problem: Problem, progress: Progress) -> Scan:
    layout, grid, total = store.layout, store.grid, store.samples.total

    def measure(fields: Fields) -> Fields:
        sizes = {name: largest(field) for name, field in fields.items()}
        broken = ~torch.isfinite(torch.stack(list(sizes.values())))
        gaps = condition_gaps(layout, fields, grid)
        relative = [ratio(largest(gap), sizes[name]) for name, gap in gaps.items()]
        return {
            "not_finite": broken.sum(dim=0).float(),
            "condition_gap": torch.stack([torch.zeros(broken.shape[1]), *relative]).amax(dim=0),
            "residual": worst_relative_residual(problem, fields, grid),
        }

    measured = {name: torch.empty(total) for name in ("not_finite", "condition_gap", "residual")}
    digests = np.empty(total, dtype="S16")
    for piece in pieces(range(total), store.chunk):
        fields = store.read_unchecked([*layout.inputs, *layout.outputs], piece)
        for name, values in blockwise(measure, fields, grid.size, 2**18).items():
            measured[name][piece.start : piece.stop] = values
        digests[piece.start : piece.stop] = _digests({n: fields[n] for n in layout.inputs})
        progress(f"checked {piece.stop} of {total} samples")
    return Scan(digests=digests, **measured)


def finite(found: Scan) -> Verdict:
    return every_sample(
        "finite",
        found.not_finite,
        0,
        "fields of one sample that hold NaN or infinity",
        "The solve blew up, or a chunk is missing. Use a finer solve_grid, or delete the store "
        "to rebuild it.",
    )


def conditions(found: Scan) -> Verdict:
    return every_sample(
        "walls_and_start",
        found.condition_gap,
        CONDITION_LIMIT,
        "the largest departure from a given value, over the field's size",
        "The output must take the values in conditions() on the walls themselves, and its first "
        "frame must be the start. Check too that inputs and outputs are in step.",
    )


def equations(measured: Invariant) -> Verdict:
    return every_sample(
        "equations",
        measured.violation,
        measured.limit,
        "the residual on the solver's grid, over the largest term",
        "The solver's output does not satisfy equations(). If only some samples fail, the solve "
        "is under-resolved or unconverged: use a finer solve_grid. If all do, compare the "
        "coefficients, terms and axis order of solve() and equations().",
    )


def invariant(name: str, measured: Invariant) -> Verdict:
    return every_sample(
        name,
        measured.violation,
        measured.limit,
        "how far the invariant is broken, over the field's size",
        "The solve is unstable, under-resolved or has a wrong sign. Try a finer solve_grid.",
    )


def duplicates(found: Scan, store: Store) -> Verdict:
    _, first, group = np.unique(found.digests, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[group] != np.arange(len(group))).tolist()

    def named(sample: int) -> str:
        split = next(name for name, span in store.samples.ranges.items() if sample in span)
        return f"{sample} ({split})"

    meaning = "samples whose inputs repeat an earlier one's"
    if repeats:
        meaning += f"; {named(repeats[-1])} repeats {named(int(first[group[repeats[-1]]]))}"
    return Verdict(
        "duplicates",
        len(repeats),
        0,
        not repeats,
        meaning,
        "sample() must draw from the generator that it is given, and vary enough for this grid.",
        repeats[-1] if repeats else None,
    )
