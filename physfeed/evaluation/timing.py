"""Timing a model and its rival, the solver, in the same way."""

import time
from collections.abc import Callable

from physfeed.data.store import Store

TIMED_SAMPLES, TIMED_POINTS = 32, 2**21


def seconds(work: Callable[[], object]) -> float:
    """The least of three calls, or the first if that is slow: then warming up is no matter."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 1:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def timed_samples(store: Store) -> range:
    """The model and the solver are timed on the same batch."""
    return store.samples.ranges["test"][
        : max(1, min(TIMED_SAMPLES, TIMED_POINTS // store.grid.size))
    ]
