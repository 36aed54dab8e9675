"""Batches for a one-step model: a few frames from anywhere in a trajectory."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from physfeed.models.stepper import DRAWS, Stepper
from physfeed.numerics.batches import joined, largest, sample_count, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.layout import Layout
from physfeed.problems.windows import DEGREE, cut, first_state, window_grid, with_state
from physfeed.training.sources import Source, generator_for

# A rollout takes its turn once in this many steps, so that neighbouring batches differ.
GROUPS = 8
# A rollout that grows past this many times the largest start has left the solutions.
RUNAWAY = 10


def labelled_windows(
    source: Source, layout: Layout, grid: Grid, steps: int, batch: int, seed: int
) -> Source:
    """Where there are fewer trajectories than `batch`, each gives several windows."""

    def windows(step: int) -> Fields:
        fields = source(step)
        fields = select(fields, torch.arange(batch) % sample_count(fields))
        rng = np.random.default_rng([seed, 2, step])
        first = rng.integers(grid["t"].points - steps, size=batch)
        fields = cut(fields, torch.from_numpy(first), steps)
        return with_state(fields, {name: fields[name] for name in layout.outputs})

    return windows


def with_dropout(source: Source, model: Stepper, steps: int, seed: Sequence[int]) -> Source:
    def noisy(step: int) -> Fields:
        fields = source(step)
        draws = model.draws(generator_for(*seed, step), sample_count(fields), steps)
        return fields | {DRAWS: draws}

    return noisy if model.settings.dropout else source


class OwnRollouts:
    """Unlabelled windows that begin where the model's last prediction ended.

    So it meets the states that it will meet in use, and no solver has to supply them.
    `starts` gives one sample's inputs for each number. `state` belongs in a checkpoint.
    """

    def __init__(
        self, starts: Source, layout: Layout, grid: Grid, steps: int, batch: int, seed: int
    ) -> None:
        self._starts, self._layout, self._grid = starts, layout, grid
        self._steps, self._batch, self._count = steps, batch, GROUPS * batch
        self._fields = joined([self._begun(number) for number in range(self._count)])
        self._frame = torch.zeros(self._count, dtype=torch.int64)
        # First lives are cut short at random, or all rollouts would always be of one age.
        lives = np.random.default_rng([seed, 3]).integers(steps, grid["t"].points, self._count)
        self._last = torch.from_numpy(lives)
        self._turn = slice(0)
        self.grid = window_grid(grid, steps, DEGREE)
        self.state: dict[str, Tensor] = self._fields | {
            "at frame": self._frame,
            "last frame": self._last,
        }

    def _begun(self, number: int) -> Fields:
        drawn = self._starts(number)
        inputs = {name: drawn[name] for name in self._layout.inputs}
        return inputs | first_state(self._layout, inputs, self._grid)

    def __call__(self, step: int) -> Fields:
        first = step % GROUPS * self._batch
        self._turn = turn = slice(first, first + self._batch)
        for place in range(turn.start, turn.stop):
            if self._frame[place] + self._steps > self._last[place]:
                for name, field in self._begun((step + 1) * self._count + place).items():
                    self._fields[name][place] = field[0]
                self._frame[place], self._last[place] = 0, self._grid["t"].intervals
        inputs = select({name: self._fields[name] for name in self._layout.inputs}, turn)
        window = cut(inputs, self._frame[turn], self._steps)
        state = {name: self._fields[name][turn].clone() for name in self._layout.outputs}
        coarse = window_grid(self._grid, self._steps)
        return with_state({n: coarse.interpolate(f, self.grid) for n, f in window.items()}, state)

    def advance(self, prediction: Fields) -> None:
        """Take up the last batch's outputs."""
        self._frame[self._turn] += self._steps
        for name, field in prediction.items():
            held = self._fields[name]
            last, usual = field[:, -1:].detach().to(held), largest(held).median()
            held[self._turn] = last
            lost = ~(largest(last) <= RUNAWAY * usual) & (usual > 0)
            self._last[self._turn][lost] = 0
