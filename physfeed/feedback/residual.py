"""How far fields are from satisfying their equations and conditions."""

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.numerics.batches import ratio
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.layout import Layout, on_side


def _terms(problem: Problem, fields: Fields, grid: Grid) -> dict[str, list[Tensor]]:
    like = fields[next(iter(problem.outputs))]
    equations = problem.equations(fields, Calculus(grid, like))
    if set(equations) != set(problem.outputs):
        raise PhysfeedError(
            f"equations() must have one entry for each of {list(problem.outputs)}, "
            f"but has {list(equations)}"
        )
    return {
        name: [
            torch.as_tensor(term, dtype=like.dtype, device=like.device).expand_as(like)
            for term in equations[name].values()
        ]
        for name in problem.outputs
    }


def _unknown(field: Tensor, held: list[str], grid: Grid) -> Tensor:
    """The view of a field without the sides on which it is given."""
    for side in held:
        dim = grid.dim(side[:-1])
        field = field.narrow(dim, int(side[-1] == "-"), field.shape[dim] - 1)
    return field


def _total(terms: list[Tensor]) -> Tensor:
    total = terms[0].clone() if len(terms) == 1 else terms[0] + terms[1]
    for term in terms[2:]:
        total += term
    return total


def residual(problem: Problem, fields: Fields, grid: Grid) -> Fields:
    """The sum of each equation's terms, and zero where the field is given."""
    layout = problem.layout
    totals = {name: _total(terms) for name, terms in _terms(problem, fields, grid).items()}
    for name, total in totals.items():
        for side in layout.held_sides(name):
            on_side(total, grid, side).zero_()
    return totals


def relative_residual(problem: Problem, fields: Fields, grid: Grid) -> Fields:
    """Per sample, the norm of each equation's residual over that of its largest term."""
    layout, relative = problem.layout, {}
    inside = tuple(range(1, len(grid.axes) + 1))
    for name, terms in _terms(problem, fields, grid).items():
        held = layout.held_sides(name)
        total, *sizes = (
            torch.linalg.vector_norm(_unknown(term, held, grid), dim=inside)
            for term in (_total(terms), *terms)
        )
        relative[name] = ratio(total, torch.stack(sizes).amax(dim=0))
    return relative


def worst_relative_residual(problem: Problem, fields: Fields, grid: Grid) -> Tensor:
    return torch.stack(list(relative_residual(problem, fields, grid).values())).amax(dim=0)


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
