"""Peak memory of each job as the dataset grows, and the share of a step that goes to reading."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.harness import record
from benchmarks.runs import train
from physfeed.data.store import Store
from physfeed.study.config import Study
from physfeed.study.plan import Plan
from physfeed.study.tasks import Task
from physfeed.training.sources import Shuffled

SCALES = (1, 10, 40)
STEPS = 200
LIMIT_BYTES = 2**30  # less than the largest dataset
# The job reports its own peak. The one that wait() gives starts from this process's.
MEASURED = (
    "import sys, pathlib, physfeed.study.tasks as tasks; tasks.run(pathlib.Path(sys.argv[1])); "
    "print(pathlib.Path('/proc/self/status').read_text())"
)


def peak_megabytes(task: Task) -> float:
    task.write()
    command = ["prlimit", f"--data={LIMIT_BYTES}", sys.executable, "-c", MEASURED, task.file]
    status = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def reading_share(store: Store) -> float:
    """Of a short run of the default model. Loading a window counts in full."""
    read, spent = Shuffled.__call__, []

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        batch = read(*arguments)
        spent.append(time.perf_counter() - start)
        return batch

    with patch.object(Shuffled, "__call__", timed):
        run = train(store, steps=100)
    return sum(spent) / run.ledger.seconds


def measure(scale: int) -> dict[str, Any]:
    samples = {"train": 1000 * scale, "val": 100 * scale, "test": 100 * scale}
    dataset = {"problem": "thermal", "samples": samples, "shard_samples": 10**7}
    experiment = {"dataset": "die", "method": "supervised", "steps": STEPS, "model": {"width": 16}}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        plan = Plan(
            Study(name="memory", datasets={"die": dataset}, experiments={"run": experiment})
        )
        stages = ("generate", "merge", "gate", "fit", "score")
        tasks = {stage: next(iter(plan.tasks[stage].values())) for stage in stages}
        peaks = {f"{stage}_mb": peak_megabytes(task) for stage, task in tasks.items()}
        store = Store(tasks["merge"].output)
        size = 2 * 4 * store.grid.size * store.samples.total / 2**20
        return {
            "samples": store.samples.total,
            "data_mb": size,
            **peaks,
            "reading_share": reading_share(store),
        }


def main() -> None:
    os.environ["PYTHONPATH"] = str(Path.cwd())
    record("memory", [measure(scale) for scale in SCALES])


if __name__ == "__main__":
    main()
