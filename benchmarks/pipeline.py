"""Generating, storing and gating a dataset, against the bare solve."""

import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.harness import record
from benchmarks.runs import QUIET, generate, specify
from physfeed.gates.config import GateSettings
from physfeed.gates.job import judge

# Sized so that the solve takes seconds, and start-up does not count.
CASES = [
    ("darcy", {"x": 85, "y": 85}, 9000),
    ("darcy", {"x": 421, "y": 421}, 220),
    ("diffusion_reaction", {"t": 11, "x": 65, "y": 65}, 220),
    ("burgers", {"t": 101, "x": 256}, 45000),
    ("thermal", {"x": 257, "y": 257}, 12000),
]


def measure(problem: str, grid: dict[str, int], count: int) -> dict[str, Any]:
    spec = specify(problem, grid=grid, samples={"train": count - 2, "val": 1, "test": 1})
    solver, spent = type(spec.pde).solve, []

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        outputs = solver(*arguments)
        spent.append(time.perf_counter() - start)
        return outputs

    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with patch.object(type(spec.pde), "solve", timed):
            store = generate(spec, Path(folder))
        stored = time.perf_counter()
        if not all(verdict.passed for verdict in judge(store, GateSettings(), QUIET)):
            raise SystemExit(f"{problem} fails its gates")
        end = time.perf_counter()
    return {
        "problem": problem,
        "grid": str(spec.stored_grid),
        "samples": count,
        "solve_s": sum(spent),
        "draw_audit_store_s": stored - start - sum(spent),
        "gate_s": end - stored,
        "ratio": (end - start) / sum(spent),
    }


def main() -> None:
    record("pipeline", [measure(*case) for case in CASES])


if __name__ == "__main__":
    main()
