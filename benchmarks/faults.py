"""Crashes and damage, done to a real workflow. Each must end in the metrics of an unbroken run.

The full disk is a small tmpfs in a private mount namespace, so this needs root.
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.harness import record
from physfeed.study.project import create_project

STUDY = """\
name: drill
datasets:
  rock:
    problem: darcy
    grid: {x: 33, y: 33}
    samples: {train: 500, val: 6, test: 6}
    shard_samples: 1
experiments:
  steady: {dataset: rock, method: pseudo_label, model: {width: 8}, steps: 1500, batch: 8}
  wild: {dataset: rock, method: supervised, model: {width: 8}, steps: 20, lr: 1e12}
"""
KILLS = 20
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--cores", "8", "report"]
ENVIRONMENT = os.environ | {"PHYSFEED_CHECKPOINT_SECONDS": "0.5"}


def start(project: Path, command: list[str] = SNAKEMAKE) -> subprocess.Popen[str]:
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(
        command, cwd=project, env=ENVIRONMENT, text=True, start_new_session=True, **streams
    )


def finish(project: Path, command: list[str] = SNAKEMAKE) -> str:
    return start(project, command).communicate()[0]


def metrics(project: Path) -> pd.DataFrame:
    table = pd.read_csv(project / "reports/drill/metrics.csv")
    return table.drop(columns=table.filter(like="seconds").columns)


def kills(project: Path) -> str:
    """Each comes at a random moment after the first job starts."""
    rng, landed, resumed = random.Random(0), 0, 0
    while landed < KILLS:
        process, output = start(project), ""
        assert process.stdout is not None
        for line in process.stdout:
            if line.startswith("Execute "):
                break
        try:
            process.wait(rng.uniform(0, 6))
            shutil.rmtree(project / "results")  # it finished first, so begin again
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            landed += 1
        output = process.stdout.read()
        process.wait()
        resumed += "resuming at step" in output
        finish(project, [*SNAKEMAKE, "--unlock"])
    return f"{landed} kills, and {resumed} restarts from a checkpoint"


def message(output: str, expected: str) -> str:
    if expected not in output or "Traceback" in output:
        raise SystemExit(f"expected '{expected}' and no traceback in:\n{output}")
    return f"the error says '{expected}'"


def full_disk(project: Path) -> str:
    """Room for the plan's own estimate, but not for the data. What was left is then moved out."""
    script = 'mount -t tmpfs -o size=3m none results && "$@"; cp -a results kept'
    output = finish(project, ["unshare", "--mount", "sh", "-c", script, "sh", *SNAKEMAKE])
    shutil.rmtree(project / "results")
    (project / "kept").rename(project / "results")
    return message(output, "No space left on device")


def damaged_chunk(damage: Callable[[Path], object]) -> Callable[[Path], str]:
    def fault(project: Path) -> str:
        finish(project, [*SNAKEMAKE[:-1], "gates"])
        store = (project / "results/datasets/rock.zarr").resolve()
        damage(store / "pressure/c/0/0/0")
        outcome = message(finish(project), f"Delete {store} and run again")
        shutil.rmtree(store)
        return outcome.replace(str(store), "STORE")

    return fault


def flip(file: Path) -> None:
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def two_writers(project: Path) -> str:
    first, second = (start(project, [*SNAKEMAKE, "--nolock"]) for _ in range(2))
    output = "".join(process.communicate()[0] for process in (first, second))
    return message(output, "another process is doing this job").replace("error", "second")


FAULTS = {
    "kill -9 at random moments": kills,
    "full disk": full_disk,
    "missing chunk": damaged_chunk(Path.unlink),
    "flipped bit in a chunk": damaged_chunk(flip),
    "two workflows at once, with --nolock": two_writers,
}


def new_project(folder: Path) -> Path:
    create_project(folder)
    (folder / "config/config.yaml").write_text(STUDY)
    (folder / "results").mkdir(exist_ok=True)
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        finish(unbroken := new_project(Path(scratch) / "unbroken"))
        wanted = metrics(unbroken)
        shown = wanted.diverged.tolist() == [False, True]
        rows: list[dict[str, Any]] = [
            {
                "fault": "a diverging run",
                "outcome": "it alone is marked as diverged",
                "passed": shown,
            }
        ]
        for number, (name, fault) in enumerate(FAULTS.items()):
            project = new_project(Path(scratch) / str(number))
            outcome = fault(project)
            finish(project)
            rows.append(
                {"fault": name, "outcome": outcome, "passed": metrics(project).equals(wanted)}
            )
            print(rows[-1], flush=True)
    record("faults", rows)


if __name__ == "__main__":
    main()
