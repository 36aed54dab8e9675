"""A solver for any problem: its own, or else Newton's method on its equations."""

import torch

from physfeed.feedback.correction import corrected
from physfeed.feedback.estimate import distance
from physfeed.numerics.batches import blockwise
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort
from physfeed.problems.base import Problem
from physfeed.problems.running import run_solver

STEPS, TOLERANCE = 30, 1e-8
EFFORT = Effort(iterations=600, tolerance=1e-3)


def solve(problem: Problem, inputs: Fields, grid: Grid) -> Fields:
    """Where Newton's method does not converge, the equations gate says so."""
    if problem.defines("solve"):
        return run_solver(problem, inputs, grid)

    def block(given: Fields) -> Fields:
        outputs = problem.layout.first_guess(given, grid)
        for _ in range(STEPS):
            before, outputs = outputs, corrected(problem, given | outputs, grid, EFFORT).value
            if not torch.any(distance(problem.layout, before, outputs) > TOLERANCE):
                break
        return outputs

    return blockwise(block, inputs, grid.size)
