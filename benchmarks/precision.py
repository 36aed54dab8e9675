"""What the default precision costs in accuracy, and saves in time, against float32."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import record
from benchmarks.runs import error, generate, specify, train

# Darcy's error stays above bfloat16's rounding. Burgers' falls below it.
GRIDS = {"darcy": {"x": 33, "y": 33}, "thermal": {"x": 33, "y": 33}, "burgers": {"t": 17, "x": 64}}


def compare(problem: str, folder: Path) -> dict[str, Any]:
    store = generate(specify(problem, grid=GRIDS[problem]), folder)
    row: dict[str, Any] = {"problem": problem}
    for precision in ("float32", "auto"):
        settings = {"steps": 800, "model": {"width": 16}, "precision": precision, "slope_weight": 0}
        runs = [train(store, seed, **settings) for seed in range(3)]
        errors = [error(run.model, store, "test") for run in runs]
        row[f"{precision}_error"] = statistics.mean(errors)
        row[f"{precision}_spread"] = statistics.stdev(errors)
        row[f"{precision}_s"] = statistics.median(run.ledger.seconds for run in runs)
    row["share_in_bfloat16"] = statistics.mean(c.bfloat16 for r in runs for c in r.ledger.history)
    return row | {"error_ratio": row["auto_error"] / row["float32_error"]}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record("precision", [compare(problem, Path(folder)) for problem in GRIDS])


if __name__ == "__main__":
    main()
