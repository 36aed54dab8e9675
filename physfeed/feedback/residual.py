"""How far fields are from satisfying their equations and conditions."""

from collections.abc import Mapping

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import norm, ratio
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid, on_side
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout


def terms_of(problem: Problem, fields: Fields, grid: Grid) -> dict[str, Fields]:
    """Each output's equation as named terms, all of the output's shape."""
    layout, like = problem.layout, fields[next(iter(problem.outputs))]
    gradients = [(fields[name], layout.gradients(name, fields, grid)) for name in layout.outputs]
    return _checked_terms(problem, fields, Calculus(grid, like, gradients))


def _checked_terms(problem: Problem, fields: Fields, d: Calculus) -> dict[str, Fields]:
    layout, like = problem.layout, fields[next(iter(problem.outputs))]
    equations = problem.equations(fields, d)
    found: dict[str, Fields] = {}
    for name in layout.outputs:
        terms = equations.get(name) if isinstance(equations, Mapping) else None
        if not isinstance(terms, Mapping) or len(terms) < 2:
            raise PhysfeedError(
                f"equations() must give '{name}' a dict of two or more named terms that sum to 0"
            )
        found[name] = {}
        for label, term in terms.items():
            term = torch.as_tensor(term, dtype=like.dtype, device=like.device)
            sizes = zip(term.shape, like.shape, strict=False)
            if term.ndim not in (0, like.ndim) or any(n not in (1, full) for n, full in sizes):
                raise PhysfeedError(
                    f"in equations(), '{label}' has shape {tuple(term.shape)}, "
                    f"but '{name}' has {tuple(like.shape)}"
                )
            found[name][label] = term.expand_as(like)
    return found


def where_unknown(field: Tensor, held: list[str], grid: Grid) -> Tensor:
    """The view of a field without the sides on which it is given."""
    for side in held:
        dim = grid.dim(side[:-1])
        field = field.narrow(dim, int(side[-1] == "-"), field.shape[dim] - 1)
    return field


def _total(terms: Fields) -> Tensor:
    first, second, *others = terms.values()
    total = first + second
    for term in others:
        total += term
    return total


def summed_terms(problem: Problem, fields: Fields, d: Calculus) -> Fields:
    return {name: _total(terms) for name, terms in _checked_terms(problem, fields, d).items()}


def residual(problem: Problem, fields: Fields, grid: Grid) -> Fields:
    """The sum of each equation's terms, and zero where the field is given."""
    layout = problem.layout
    totals = {name: _total(terms) for name, terms in terms_of(problem, fields, grid).items()}
    for name, total in totals.items():
        for side in layout.held_sides(name):
            on_side(total, grid, side).zero_()
    return totals


def relative_residual(problem: Problem, fields: Fields, grid: Grid) -> Fields:
    """Per sample, the norm of each equation's residual over that of its largest term."""
    layout, relative = problem.layout, {}
    inside = tuple(range(1, len(grid.axes) + 1))
    for name, terms in terms_of(problem, fields, grid).items():
        held = layout.held_sides(name)
        total, *sizes = (
            torch.linalg.vector_norm(where_unknown(term, held, grid), dim=inside)
            for term in (_total(terms), *terms.values())
        )
        relative[name] = ratio(total, torch.stack(sizes).amax(dim=0))
    return relative


def worst_relative_residual(problem: Problem, fields: Fields, grid: Grid) -> Tensor:
    return torch.stack(list(relative_residual(problem, fields, grid).values())).amax(dim=0)


def source_relative_residual(problem: Problem, fields: Fields, grid: Grid) -> Tensor:
    """Per sample, ‖r(u)‖ over the first guess's, which for a linear problem is ‖source‖.

    It is the mean over the equations.
    """
    with torch.no_grad():
        start = residual(problem, fields | problem.layout.first_guess(fields, grid), grid)
    sizes = {name: norm(field) for name, field in start.items()}
    overall = torch.stack(list(sizes.values())).amax(dim=0)  # for an equation with no source
    now = residual(problem, fields, grid)
    shares = [
        ratio(norm(now[n]), torch.where(size > 0, size, overall)) for n, size in sizes.items()
    ]
    return torch.stack(shares).mean(dim=0)


def condition_gaps(layout: Layout, fields: Fields, grid: Grid) -> Fields:
    """Each output's departure from its given values, as (sample, points on those sides)."""
    gaps = {}
    for name in layout.outputs:
        sides = []
        for side, value in layout.held_values(name, fields, grid):
            gap = on_side(fields[name], grid, side) - value
            # Where a wall meets the start, the start's value holds.
            sides.append((gap if side == "t-" else layout.predicted(name, gap)).flatten(1))
        if sides:
            gaps[name] = torch.cat(sides, dim=1)
    return gaps
