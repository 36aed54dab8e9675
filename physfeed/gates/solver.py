"""Checks on the solver itself, against the problem's exact case."""

import itertools
import math

from physfeed.feedback.estimate import distance
from physfeed.gates.verdict import Verdict
from physfeed.numerics.grid import Grid
from physfeed.problems.base import Problem
from physfeed.problems.running import exact_case, solve, stepping_grid

EXACT_LIMIT = 1e-2
ORDER_SLACK = 0.3
# Below this, an error may be rounding or an iteration's tolerance, and shows no order.
ERROR_FLOOR = 1e-6


def exact_errors(problem: Problem, grid: Grid) -> list[float]:
    """The solver's error on three grids, each twice as fine as the last along every axis."""
    intervals = 16 if len(grid.space) < 3 else 8
    coarsest = stepping_grid(problem, Grid(tuple(a.with_intervals(intervals) for a in grid.axes)))
    errors = []
    for level in (coarsest.refined(factor) for factor in (1, 2, 4)):
        case = exact_case(problem, level)
        solved = solve(problem, {name: case[name] for name in problem.inputs}, level)
        errors.append(float(distance(problem.layout, solved, case)))
    return errors


def exact_solution(errors: list[float]) -> Verdict:
    return Verdict(
        "exact_solution",
        errors[-1],
        EXACT_LIMIT,
        errors[-1] <= EXACT_LIMIT,
        "the solver's relative error on the exact case",
        "solve() and exact() describe different problems. Compare their coefficients, terms, "
        "domain size, end time and walls.",
    )


def convergence_order(errors: list[float], promised: float) -> Verdict:
    order = math.inf
    for coarse, fine in itertools.pairwise(errors):
        if not (coarse <= ERROR_FLOOR and fine <= ERROR_FLOOR):
            order = math.log2(max(coarse, 1e-300)) - math.log2(max(fine, 1e-300))
    limit = promised - ORDER_SLACK
    shown = ", ".join(f"{error:.2g}" for error in errors)
    return Verdict(
        "order",
        order,
        limit,
        order >= limit,
        f"the observed order, which must reach the limit; errors were {shown}",
        "The solver does not converge as promised. An error that stalls points to a wrong "
        "coefficient or an unconverged solve; first order points to a wall off by a cell.",
    )
