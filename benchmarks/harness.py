"""Timing rivals in turn, and writing a benchmark's table."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

RESULTS = Path(__file__).parent / "results"


def race(
    rivals: Mapping[str, Callable[[], Any]], rounds: int = 5, warm: int = 1
) -> dict[str, float]:
    """Median seconds. Rivals take turns within each round, so drift falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(warm + rounds):
        for name, work in rivals.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[warm:]) for name, seconds in times.items()}


def agree(what: str, difference: float, limit: float) -> float:
    if not difference <= limit:
        raise SystemExit(f"{what}: results differ by {difference:.2g}, over {limit:.2g}")
    return difference


def record(name: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4g")
    print(f"\n{name}\n{table.to_string(index=False, float_format='{:.3g}'.format)}", flush=True)
    return table
