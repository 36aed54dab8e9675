"""How wrong a field is, from its equations alone, and refining it until it is right enough.

Errors are relative L2 against the solution of the discrete equations on the same grid.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from physfeed.feedback.correction import corrected, with_enough_frames
from physfeed.feedback.residual import residual
from physfeed.numerics.batches import convert, dot, norm, ratio, sample_count, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort
from physfeed.numerics.poisson import lowest_eigenvalue, solve_poisson
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout

NEWTON_STEPS = 12
EFFORT = Effort(iterations=600, tolerance=0.03)
# The estimate has converged when a further correction moves it by less than this share.
SETTLED = 0.2
ROUNDING = 1e-12


@dataclass(frozen=True)
class Assessment:
    estimate: Tensor
    """Per sample, for its worst field. NaN where the corrections did not converge."""
    bound: Tensor | None
    """Never below the true error. None where the problem offers no guarantee."""
    improved: Fields
    """The outputs after the corrections, much closer to the solution."""
    iterations: int


def distance(layout: Layout, fields: Fields, reference: Fields) -> Tensor:
    """Per sample, the relative L2 error of the worst output."""
    errors = [
        ratio(
            norm(layout.predicted(name, fields[name] - reference[name])),
            norm(layout.predicted(name, reference[name])),
        )
        for name in layout.outputs
    ]
    return torch.stack(errors).amax(dim=0)


def _bound(problem: Problem, given: Fields, improved: Fields, grid: Grid) -> Tensor | None:
    """With A ⪰ a L and L ⪰ λ, a residual r leaves an error of at most √(rᵀL⁻¹r / λ) / a."""
    least = problem.least_diffusivity(given)
    if least is None:
        return None
    (name,) = problem.outputs
    left = residual(problem, {**given, **improved}, grid)[name]
    energy = dot(left, solve_poisson(left, grid)).flatten().abs()
    size = norm(improved[name])
    slack = (energy / lowest_eigenvalue(grid)).sqrt() / least + ROUNDING * size
    bound = ratio(norm(given[name] - improved[name]) + slack, size - slack)
    return torch.where((least > 0) & (size >= slack), bound, math.inf)


@torch.no_grad()
def assess(problem: Problem, fields: Fields, grid: Grid) -> Assessment:
    """Correct each sample until the corrections die out. How far it moved is its error."""
    layout = problem.layout
    given, fine = with_enough_frames(problem, convert(fields, torch.float64), grid)

    def on_grid(found: Fields) -> Fields:
        return {name: fine.restrict(found[name], grid) for name in layout.outputs}

    improved = {name: given[name].clone() for name in layout.outputs}
    like = next(iter(improved.values()))
    estimate = like.new_full((sample_count(given),), math.nan)
    active, iterations = torch.arange(len(estimate), device=like.device), 0
    for _ in range(NEWTON_STEPS):
        start, before = select(given, active), select(improved, active)
        step = corrected(problem, {**start, **before}, fine, EFFORT)
        iterations += step.iterations * len(active)
        for name, field in step.value.items():
            improved[name][active] = field
        moved = distance(layout, before, step.value)
        total = distance(layout, on_grid(start), on_grid(step.value))
        settled = step.converged & (moved <= SETTLED * total + ROUNDING)
        estimate[active[settled]] = total[settled]
        active = active[~settled & torch.isfinite(total)]
        if not len(active):
            break
    return Assessment(
        estimate, _bound(problem, given, improved, fine), on_grid(improved), iterations
    )


def refine(
    problem: Problem, fields: Fields, grid: Grid, tolerance: float
) -> tuple[Fields, Assessment]:
    """Correct the samples that miss `tolerance`. Some may miss it still: see the assessment."""
    fields = convert(fields, torch.float64)
    found = assess(problem, fields, grid)
    for _ in range(NEWTON_STEPS):
        missing = ~meets(found, tolerance) & torch.isfinite(found.estimate)
        if not missing.any():
            break
        chosen = missing.view(-1, *[1] * len(grid.axes))
        fields |= {n: torch.where(chosen, f, fields[n]) for n, f in found.improved.items()}
        found = assess(problem, fields, grid)
    return {name: fields[name] for name in problem.outputs}, found


def meets(found: Assessment, tolerance: float) -> Tensor:
    """By the bound where there is one, and otherwise by the estimate with room for its error."""
    return (found.estimate * (1 + SETTLED) if found.bound is None else found.bound) <= tolerance
