"""What a model has to beat: the mean of the training labels, and δ with no network at all."""

from physfeed.data.store import Store
from physfeed.feedback.correction import corrected
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort
from physfeed.problems.base import Problem

MEAN_SAMPLES = 1000


def mean_label(store: Store) -> Fields:
    samples = store.samples.ranges["train"][:MEAN_SAMPLES]
    totals: Fields = {}
    for block in store.blocks(store.layout.outputs, samples):
        for name, field in block.items():
            totals[name] = totals.get(name, 0) + field.sum(dim=0, keepdim=True).double()
    return {name: total / len(samples) for name, total in totals.items()}


def correction_alone(problem: Problem, inputs: Fields, grid: Grid, effort: Effort) -> Fields:
    """One δ, as used in training, from the first guess."""
    return corrected(problem, inputs | problem.layout.first_guess(inputs, grid), grid, effort).value
