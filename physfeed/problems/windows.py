"""A few frames of a transient problem, started from any state."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.layout import Conditions, Layout, Quantity, Value
from physfeed.problems.running import draw

# Within a step, a one-step model's field is a polynomial of this degree in time, so that a
# residual has frames to differentiate.
DEGREE = 4


def start_of(output: str) -> str:
    """The input that holds an output's first frame in a window."""
    return f"{output}_at_window_start"


def window_grid(grid: Grid, steps: int, frames_per_step: int = 1) -> Grid:
    time = grid["t"]
    points, length = steps * frames_per_step + 1, steps * time.spacing
    return Grid((replace(time, points=points, length=length), *grid.space))


def cut(fields: Fields, first: Tensor | int, steps: int) -> Fields:
    """Each sample's frames from its own `first`. A field with no time axis stays whole."""

    def window(field: Tensor) -> Tensor:
        if field.ndim < 2 or field.shape[1] == 1:
            return field
        frames = torch.as_tensor(first).view(-1, 1) + torch.arange(steps + 1)
        return field[torch.arange(len(field))[:, None], frames]

    return {name: window(field) for name, field in fields.items()}


def with_state(fields: Fields, state: Fields) -> Fields:
    """The fields of a window that starts from this state's first frame."""
    return fields | {start_of(name): field[:, :1] for name, field in state.items()}


def first_state(layout: Layout, inputs: Fields, grid: Grid) -> Fields:
    """The outputs' first frame: a window's own, or else the problem's."""
    if all(start_of(name) in inputs for name in layout.outputs):
        return {name: inputs[start_of(name)] for name in layout.outputs}
    guess = layout.first_guess(cut(inputs, 0, 1), window_grid(grid, 1))
    return {name: field[:, :1] for name, field in guess.items()}


def lasting_inputs(layout: Layout) -> list[str]:
    """Those that matter after the first frame: all but the ones that only give the start."""
    uses = [(side, c.value) for sides in layout.conditions.values() for side, c in sides.items()]
    starts = {value for side, value in uses if side == "t-"}
    walls = {value for side, value in uses if side != "t-"}
    return [name for name in layout.inputs if name not in starts - walls]


def restarted(problem: Problem) -> Problem:
    """The same equations, with the start taken from the inputs that `with_state` adds."""
    space = tuple(name for name in problem.layout.domain if name != "t")
    states = {start_of(name): Quantity(q.unit, space) for name, q in problem.outputs.items()}
    own: Any = type(problem)

    class Restarted(own):
        inputs = problem.inputs | states

        def conditions(self) -> Conditions:
            given = problem.conditions()
            return {n: {**given[n], "t-": Value(start_of(n))} for n in problem.outputs}

    return Restarted(**{name: getattr(problem, name) for name in own.model_fields})


def duration_parameters(problem: Problem) -> list[str]:
    """Those that set the time of the last frame, which is no concern of a one-step model."""
    numbers = {name: value for name, value in problem if isinstance(value, float)}
    return [
        name
        for name in numbers.keys() & type(problem).model_fields.keys()
        if problem.model_copy(update={name: 2 * numbers[name]}).domain()["t"]
        != problem.domain()["t"]
    ]


class _Timeless(Calculus):
    def coordinate(self, name: str) -> Tensor:
        return super().coordinate(name) * (math.nan if name == "t" else 1)


def require_memoryless(problem: Problem) -> None:
    """A step sees the present state alone, so the equations may use neither t nor the start."""
    layout = problem.layout
    grid = layout.grid(dict.fromkeys(layout.domain, 8))
    inputs = draw(problem, grid, [(0, 0, 0)])
    outputs = {name: torch.ones(1, *grid.shape, dtype=torch.float64) for name in layout.outputs}
    hidden = {n: f * math.nan for n, f in inputs.items() if n not in lasting_inputs(layout)}
    d = _Timeless(grid, next(iter(outputs.values())))
    for terms in problem.equations(inputs | hidden | outputs, d).values():
        for label, term in terms.items():
            if torch.as_tensor(term).isnan().all():
                raise PhysfeedError(
                    f"the term '{label}' uses the time or the start, which a one-step model does "
                    "not see. Make that an input of its own."
                )
