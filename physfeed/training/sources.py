"""Where batches come from. Each is a function of the step alone, so a resumed run repeats it."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch

from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.numerics.batches import convert, pieces, sample_count, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.running import STREAMS, draw

Source = Callable[[int], Fields]
WINDOW_BYTES = 2**26
INDEX = "sample"  # no field can have this name


def generator_for(*name: int) -> torch.Generator:
    return torch.Generator().manual_seed(int(np.random.default_rng(name).integers(2**63)))


class Shuffled:
    """The first `count` samples of a store, in epochs, with one window of chunks in memory."""

    def __init__(
        self, store: Store, names: Iterable[str], count: int, grid: Grid, batch: int, seed: int
    ) -> None:
        self._store, self._names, self._grid, self._seed = store, list(names), grid, seed
        self._batch = min(batch, count)
        chunks = list(pieces(range(count), store.chunk))
        needed = math.ceil(4 * count * grid.size * len(self._names) / WINDOW_BYTES)
        windows = max(1, min(needed, len(chunks), count // self._batch))
        self._windows = [chunks[first::windows] for first in range(windows)]
        self._steps = math.ceil(count / windows / self._batch)
        self._held: tuple[int, Fields] = (-1, {})

    def _window(self, index: int) -> Fields:
        if self._held[0] != index:
            self._held = (-1, {})
            fields: Fields = {}
            size, start = sum(map(len, self._windows[index])), 0
            for chunk in self._windows[index]:
                for name, stored in self._store.read(self._names, chunk).items():
                    field = self._store.grid.restrict(stored, self._grid)
                    if name not in fields:
                        fields[name] = field.new_empty((size, *field.shape[1:]))
                    fields[name][start : start + len(chunk)] = field
                start += len(chunk)
            fields[INDEX] = torch.cat([torch.arange(c.start, c.stop) for c in self._windows[index]])
            self._held = (index, fields)
        return self._held[1]

    def __call__(self, step: int) -> Fields:
        visit, offset = divmod(step, self._steps)
        epoch, turn = divmod(visit, len(self._windows))
        turns = np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._windows))
        window = self._window(int(turns[turn]))
        order = np.random.default_rng([self._seed, 1, visit]).permutation(sample_count(window))
        places = offset * self._batch + np.arange(self._batch)
        return select(window, torch.from_numpy(order.take(places, mode="wrap")))


def fresh(
    problem: Problem, grid: Grid, batch: int, seed: int, dtype: torch.dtype = torch.float32
) -> Source:
    """Inputs that no step has seen, and that no dataset holds."""

    def source(step: int) -> Fields:
        names = [(seed, STREAMS["fresh"], step, index) for index in range(batch)]
        return convert(draw(problem, grid, names), dtype)

    return source


def redrawn(fields: Fields, spec: DatasetSpec, grid: Grid) -> Fields:
    """Stored samples with their labels as they are, and their inputs drawn on a finer grid."""
    names = [spec.name_of(sample) for sample in fields[INDEX].tolist()]
    return fields | convert(draw(spec.pde, grid, names), torch.float32)
