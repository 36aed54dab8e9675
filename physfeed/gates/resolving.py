"""Checks that solve a few stored samples again."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from physfeed.data.generate import solve_samples
from physfeed.data.store import Store
from physfeed.feedback.estimate import distance
from physfeed.gates.verdict import Verdict, every_sample, worst_index
from physfeed.numerics.batches import convert, relative_l2
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.running import draw

SUSPECTS = 3
REPRODUCTION_LIMIT = 1e-4


def _stored_and_solved(store: Store, sample: int, grid: Grid) -> tuple[Fields, Fields]:
    names = [*store.layout.inputs, *store.layout.outputs]
    stored = convert(store.read_unchecked(names, range(sample, sample + 1)), torch.float64)
    solved = solve_samples(store.spec, [sample], grid)
    return stored, {n: grid.restrict(solved[n], store.grid) for n in store.layout.outputs}


def suspects(store: Store, residuals: Tensor) -> Verdict:
    """The samples whose stored residual stands out must come back from the solver unchanged.

    No limit on that residual would do: subsampling can make it large in data that is right.
    """
    spec = store.spec
    ranked = residuals.nan_to_num(nan=math.inf).topk(min(SUSPECTS, len(residuals)))
    samples, differences = ranked.indices.tolist(), []
    for sample in samples:
        stored, solved = _stored_and_solved(store, sample, spec.solver_grid)
        inputs = draw(spec.pde, store.grid, [spec.name_of(sample)])
        gaps = [relative_l2(stored[name], field) for name, field in (inputs | solved).items()]
        differences.append(torch.cat(gaps).amax())
    verdict = every_sample(
        "reproduction",
        torch.stack(differences),
        REPRODUCTION_LIMIT,
        "how far the samples with the highest stored residual are from a second solve",
        "The stored data is not what the solver gives for that sample. Make solve() "
        "deterministic and independent of its batch, or delete the store to rebuild it.",
    )
    return replace(verdict, worst_sample=samples[verdict.worst_sample or 0])


def label_error(store: Store, limit: float) -> Verdict:
    spec, total = store.spec, store.samples.total
    count = min(total, max(8, min(32, total // 100)))
    samples = np.linspace(0, total - 1, count).round().astype(int).tolist()
    finer = spec.solver_grid.refined(2)
    # The finer solve has an error of its own, 2^-order of the labels' (Richardson).
    errors = torch.cat(
        [distance(store.layout, *_stored_and_solved(store, sample, finer)) for sample in samples]
    ) / (1 - 2.0**-spec.pde.order)
    mean = float(errors.mean())
    space = ", ".join(f"{axis.name}: {axis.points}" for axis in finer.space)
    return Verdict(
        "label_error",
        mean,
        limit,
        mean <= limit,
        f"the mean relative error of {count} labels, from solving them again on {finer}",
        f"The solver's grid is too coarse. Set solve_grid: {{{space}}} or finer, or accept "
        "this error by raising gates.label_error.",
        samples[worst_index(errors)],
    )
