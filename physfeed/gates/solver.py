"""Checks on the problem itself: its solver against its exact case, and its derivatives."""

import itertools
import math
from dataclasses import replace

import torch

from physfeed.feedback.correction import linearise
from physfeed.feedback.estimate import distance
from physfeed.feedback.newton import solve
from physfeed.feedback.residual import residual, worst_relative_residual
from physfeed.gates.diagnosis import diagnose
from physfeed.gates.verdict import Verdict, unjudged
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.running import draw, exact_case, stepping_grid

EXACT_LIMIT = 1e-2
ORDER_SLACK = 0.3
DERIVATIVE_LIMIT = 1e-5
# Below this, an error may be rounding or an iteration's tolerance, and shows no order.
ERROR_FLOOR = 1e-6


def _coarsest(grid: Grid) -> Grid:
    intervals = 16 if len(grid.space) < 3 else 8
    return Grid(tuple(axis.with_intervals(intervals) for axis in grid.axes))


def _solved_case(problem: Problem, grid: Grid, factor: int) -> tuple[Grid, Fields, Fields]:
    level = stepping_grid(problem, _coarsest(grid)).refined(factor)
    case = exact_case(problem, level)
    return level, case, solve(problem, {name: case[name] for name in problem.inputs}, level)


def exact_errors(problem: Problem, grid: Grid) -> list[float]:
    """The solver's error on three grids, each twice as fine as the last along every axis."""
    cases = (_solved_case(problem, grid, factor) for factor in (1, 2, 4))
    return [float(distance(problem.layout, solved, case)) for _, case, solved in cases]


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


def differentiable(problem: Problem, grid: Grid) -> Verdict:
    """Autodiff against a central difference. A term that passes through NumPy escapes the first."""
    grid, generator = _coarsest(grid), torch.Generator().manual_seed(0)
    inputs = draw(problem, grid, [(0, 0, 0)])
    point, direction = (
        {
            n: 0.5 + torch.rand((1, *grid.shape), dtype=torch.float64, generator=generator)
            for n in problem.outputs
        }
        for _ in range(2)
    )
    found = linearise(problem, inputs | point, grid)[1](direction)
    ahead, behind = (
        residual(problem, inputs | {n: point[n] + step * direction[n] for n in point}, grid)
        for step in (1e-5, -1e-5)
    )
    gaps = [(ahead[n] - behind[n]).div(2e-5).sub(found[n]).norm() / found[n].norm() for n in found]
    gap = float(torch.stack(gaps).max())
    return Verdict(
        "differentiable",
        gap,
        DERIVATIVE_LIMIT,
        gap <= DERIVATIVE_LIMIT,
        "the gap between the derivative of equations() by autodiff and by differences",
        "Part of equations() cannot be differentiated. Write it with torch operations, without "
        "NumPy, .detach() or .item().",
    )


def checks(problem: Problem, grid: Grid) -> list[Verdict]:
    verdicts = [differentiable(problem, grid)]
    if not problem.defines("exact"):
        reason = "the problem has no exact() case"
        return [*verdicts, unjudged("exact_solution", reason), unjudged("order", reason)]
    errors = exact_errors(problem, grid)
    accuracy = exact_solution(errors)
    if not accuracy.passed:
        level, case, solved = _solved_case(problem, grid, 4)
        if worst_relative_residual(problem, case | solved, level) <= problem.residual_limit:
            cause = "solve() agrees with equations(), so exact() differs from both, or is too rough"
        else:
            cause = diagnose(problem, case | solved, level)
        accuracy = replace(accuracy, diagnosis=cause)
    return [*verdicts, accuracy, convergence_order(errors, problem.order)]
