"""Why fields fail their equations: try each common mistake, and see which one explains it."""

from collections.abc import Callable
from itertools import combinations

import torch
from torch import Tensor

from physfeed.feedback.residual import residual, terms_of, where_unknown, worst_relative_residual
from physfeed.numerics.batches import norm, sample_count
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout

# A mistake explains a residual if undoing it leaves less than this share.
EXPLAINED = 0.25


def rearrangement(
    layout: Layout, fields: Fields, grid: Grid, misfit: Callable[[Fields], Tensor]
) -> str:
    """The swap of axes or shift of samples that would remove a misfit, if any."""
    trials = {}
    for first, second in combinations(grid.axes, 2):
        if first.points == second.points:
            dims = grid.dim(first.name), grid.dim(second.name)
            swapped = {name: fields[name].transpose(*dims) for name in layout.outputs}
            trials[f"the output's axes {first.name} and {second.name} are swapped"] = swapped
    for shift in (1, -1) if sample_count(fields) > 2 else ():
        moved = {name: fields[name].roll(shift, 0) for name in layout.outputs}
        trials[f"inputs and outputs are out of step by {shift:+d} sample"] = moved
    limit = EXPLAINED * misfit(fields).median()
    return next(
        (c for c, changed in trials.items() if misfit(fields | changed).median() < limit), ""
    )


def _rearranged(problem: Problem, fields: Fields, grid: Grid) -> str:
    return rearrangement(
        problem.layout, fields, grid, lambda f: worst_relative_residual(problem, f, grid)
    )


def _other_terms(problem: Problem, fields: Fields, grid: Grid) -> tuple[float, str]:
    """Fit factors to one term, or else to all but one, which is what a wrong length needs."""
    equations = terms_of(problem, fields, grid)
    worst = max(
        equations, key=lambda name: float(norm(residual(problem, fields, grid)[name]).sum())
    )
    held = problem.layout.held_sides(worst)
    terms = {label: where_unknown(t, held, grid).flatten() for label, t in equations[worst].items()}
    total = torch.stack(list(terms.values())).sum(dim=0)
    for count in sorted({1, len(terms) - 1}):
        fits = []
        for labels in combinations(terms, count):
            columns = torch.stack([terms[label] for label in labels], dim=1)
            change = torch.linalg.pinv(columns.T @ columns) @ (columns.T @ total)
            left = float((total - columns @ change).norm() / total.norm())
            # Zeroing every term fits anything.
            if left < EXPLAINED and (count == 1 or (1 - change).abs().max() > 0.01):
                factors = (
                    f"'{k}' by {round(1 - float(c), 3) + 0:.3g}"
                    for k, c in zip(labels, change, strict=True)
                )
                fits.append((left, " and ".join(factors)))
        if fits:
            best = min(fits)[0]
            options = ", or ".join(text for left, text in fits if left <= 2 * best + 1e-3)
            return best, (
                f"the data fits if the equation for {worst} multiplies {options}. A factor of 0 "
                "is a missing term, −1 a flipped sign, and others a wrong coefficient, domain "
                "length or end time"
            )
    return EXPLAINED, ""


def _other_parameter(problem: Problem, fields: Fields, grid: Grid) -> tuple[float, str]:
    """Fit each parameter by the secant method. It may act in several equations, or nonlinearly."""

    def misfit(name: str, value: float) -> Tensor:
        found = residual(problem.model_copy(update={name: value}), fields, grid)
        return torch.cat([values.flatten() for values in found.values()])

    fits = [(EXPLAINED, "")]
    for name, value in problem.model_dump().items():
        if not isinstance(value, float):
            continue
        start = now = misfit(name, value)
        step = 0.01 * value or 0.01
        for _ in range(8):
            then, now, value = now, misfit(name, value + step), value + step
            if (left := float(now.norm() / start.norm())) < EXPLAINED:
                fits.append((left, f"the data fits {name} = {round(value, 9) + 0:.3g}"))
            slope = (now - then) / step
            step = float(-(slope @ now) / (slope @ slope))
    return min(fits)


def _rescaled(problem: Problem, fields: Fields, grid: Grid) -> str:
    """A term is named, unless a parameter explains far more."""
    (left, term), (its_left, parameter) = (
        fit(problem, fields, grid) for fit in (_other_terms, _other_parameter)
    )
    return parameter if not term or its_left + 1e-3 < 0.1 * left else term


def _at_walls(problem: Problem, fields: Fields, grid: Grid) -> str:
    walls = [axis.name + end for axis in grid.axes if axis.kind == "walled" for end in "-+"]
    if not walls or min(axis.points for axis in grid.space) < 9:
        return ""
    for values in residual(problem, fields, grid).values():
        total = values.norm()
        if where_unknown(values, walls * 3, grid).norm() < EXPLAINED**2 * total:
            # A wall is named if leaving out all the others does not remove the residual.
            rest = {wall: [other for other in walls if other != wall] * 3 for wall in walls}
            named = [w for w in walls if where_unknown(values, rest[w], grid).norm() > 0.1 * total]
            return (
                f"the residual sits at the walls ({', '.join(named) or 'corners'}): they are off "
                "by a cell, of the wrong type, or given a wrong value"
            )
    return ""


def diagnose(problem: Problem, fields: Fields, grid: Grid) -> str:
    if not all(field.isfinite().all() for field in fields.values()):
        return "the solution is not finite, so the solve is unstable"
    for test in (_rearranged, _at_walls, _rescaled):
        if cause := test(problem, fields, grid):
            return cause
    return "no term, wall or axis explains it, so the solve is unconverged or under-resolved"
