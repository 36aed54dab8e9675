"""Checks on generated data that solve a few samples again, from their seeds."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from physfeed.data.generate import solve_samples
from physfeed.data.store import Store
from physfeed.feedback.estimate import distance
from physfeed.gates import samples as each
from physfeed.gates.chosen import most_suspect, read_samples, spread_over
from physfeed.gates.diagnosis import diagnose
from physfeed.gates.verdict import Verdict, every_sample, worst_index
from physfeed.numerics.batches import relative_l2
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Invariant
from physfeed.problems.running import draw

REPRODUCTION_LIMIT = 1e-4


def _solved(store: Store, sample: int, grid: Grid) -> Fields:
    solved = solve_samples(store.spec, [sample], grid)
    return {name: grid.restrict(solved[name], store.grid) for name in store.layout.outputs}


def equations(store: Store, measured: Invariant) -> Verdict:
    verdict, spec = each.equations(measured), store.spec
    if verdict.passed:
        return verdict
    if len(verdict.failing) < store.samples.total / 20:
        return replace(verdict, diagnosis="only a few samples fail, so their solves went wrong")
    fields = solve_samples(spec, verdict.failing[:4], spec.solver_grid)
    return replace(verdict, diagnosis=diagnose(spec.pde, fields, spec.solver_grid))


def suspects(store: Store, suspicion: Tensor) -> Verdict:
    """The samples whose stored residual stands out must come back from the solver unchanged.

    No limit on that residual would do: subsampling can make it large in data that is right.
    """
    spec, samples, differences = store.spec, most_suspect(suspicion), []
    for sample in samples:
        stored = read_samples(store, [sample])
        again = draw(spec.pde, store.grid, [spec.name_of(sample)]) | _solved(
            store, sample, spec.solver_grid
        )
        differences.append(torch.cat([relative_l2(stored[n], again[n]) for n in again]).amax())
    values = torch.zeros(store.samples.total, dtype=torch.float64)
    values[samples] = torch.stack(differences).nan_to_num(nan=math.inf)
    return every_sample(
        "suspects",
        values,
        REPRODUCTION_LIMIT,
        "how far the samples with the highest stored residual are from a second solve",
        "The stored data is not what the solver gives for that sample: it was altered, or inputs "
        "and outputs are out of step. Make solve() deterministic and independent of its batch, "
        "or delete the store to rebuild it.",
    )


def label_error(store: Store, limit: float) -> Verdict:
    spec, samples = store.spec, spread_over(store.samples.total)
    finer = spec.solver_grid.refined(2)
    gaps = [
        distance(store.layout, read_samples(store, [s]), _solved(store, s, finer)) for s in samples
    ]
    # The finer solve has an error of its own, 2^-order of the labels' (Richardson).
    errors = torch.cat(gaps) / (1 - 2.0**-spec.pde.order)
    mean = float(errors.mean())
    space = ", ".join(f"{axis.name}: {axis.points}" for axis in finer.space)
    return Verdict(
        "label_error",
        mean,
        limit,
        mean <= limit,
        f"the mean relative error of {len(samples)} labels, from solving them again on {finer}",
        f"The solve is under-resolved. Set solve_grid: {{{space}}} or finer, or accept "
        "this error by raising gates.label_error.",
        samples[worst_index(errors)],
    )
