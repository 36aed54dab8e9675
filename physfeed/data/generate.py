"""Solving one shard of a dataset."""

from collections.abc import Sequence
from pathlib import Path

import torch

from physfeed.data.spec import CHUNK_POINTS, DatasetSpec, chunk_samples
from physfeed.data.store import StoreWriter
from physfeed.feedback.newton import solve
from physfeed.feedback.residual import worst_relative_residual
from physfeed.files import written_aside
from physfeed.numerics.batches import blockwise, convert, joined, pieces
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Invariant, Problem
from physfeed.problems.running import SampleName, draw
from physfeed.progress import Progress
from physfeed.settings import Settings


def solve_samples(spec: DatasetSpec, samples: Sequence[int], grid: Grid) -> Fields:
    """Inputs and outputs of these samples on a solver's grid."""
    inputs = draw(spec.pde, grid, [spec.name_of(sample) for sample in samples])
    return {**inputs, **solve(spec.pde, inputs, grid)}


def audit(problem: Problem, fields: Fields, grid: Grid) -> dict[str, Invariant]:
    """Each sample's residual and invariants. Subsampled fields no longer satisfy them."""
    limits = {"equations": problem.residual_limit}

    def measure(block: Fields) -> Fields:
        invariants = problem.invariants(block, grid)
        limits.update({name: invariant.limit for name, invariant in invariants.items()})
        return {
            "equations": worst_relative_residual(problem, block, grid),
            **{name: invariant.violation for name, invariant in invariants.items()},
        }

    measured = blockwise(measure, fields, grid.size)
    return {name: Invariant(values, limits[name]) for name, values in measured.items()}


def as_stored(spec: DatasetSpec, samples: Sequence[SampleName], solved: Fields) -> Fields:
    fine, grid = spec.solver_grid, spec.stored_grid
    fields = {name: fine.restrict(field, grid) for name, field in solved.items()}
    if fine.space != grid.space:
        # Drawn again, not strided: a sampler may average over cells.
        fields |= draw(spec.pde, grid, samples)
    return convert(fields, torch.float32)


def write_shard(spec: DatasetSpec, samples: range, path: Path, progress: Progress) -> None:
    block = max(1, CHUNK_POINTS // spec.solver_grid.size)
    with written_aside(path) as scratch:
        writer = StoreWriter(scratch, spec)
        for chunk in pieces(samples, chunk_samples(spec.stored_grid)):
            stored, audits = [], []
            for offset in range(0, len(chunk), block):
                piece = chunk[offset : offset + block]
                solved = solve_samples(spec, piece, spec.solver_grid)
                audits.append(audit(spec.pde, solved, spec.solver_grid))
                stored.append(as_stored(spec, list(map(spec.name_of, piece)), solved))
                progress(f"solved {piece.stop} of {spec.samples.total} samples")
            whole = {
                name: Invariant(torch.cat([a[name].violation for a in audits]), first.limit)
                for name, first in audits[0].items()
            }
            writer.write(chunk, joined(stored), whole)
        if samples.start == 0:
            writer.describe()


class Job(Settings):
    dataset: DatasetSpec
    start: int
    stop: int

    def run(self, output: Path, progress: Progress) -> None:
        write_shard(self.dataset, range(self.start, self.stop), output, progress)
