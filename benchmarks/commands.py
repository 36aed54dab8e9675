"""Each command and public function, as a user calls it, on a small input and a large one."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

import physfeed
from benchmarks.harness import record
from benchmarks.runs import QUIET, generate, specify
from physfeed.study.project import create_project
from physfeed.training.job import Job

Timed = tuple[str, str, Callable[[], object]]
PHYSFEED = str(Path(sys.executable).with_name("physfeed"))
SWEEP = """\
name: sweep
datasets:
  rock: {{problem: darcy}}
experiments:
  many: {{dataset: rock, method: supervised, sweep: {{steps: {steps}}}, seeds: {seeds}}}
"""


def _command(folder: Path, *arguments: object) -> Callable[[], object]:
    command = [PHYSFEED, *map(str, arguments)]
    return partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def _planning(folder: Path) -> Iterator[Timed]:
    yield "physfeed --help", "", _command(folder, "--help")
    yield "physfeed init", "", _command(folder, "init", "fresh")
    create_project(project := folder / "project")
    for size, variants, seeds in (("6 jobs", 1, 1), ("5,000 jobs", 250, 10)):
        study = SWEEP.format(steps=list(range(1, variants + 1)), seeds=list(range(seeds)))
        (project / "config/config.yaml").write_text(study)
        yield "physfeed run --dry-run", size, _command(project, "run", "--dry-run")
        yield "physfeed status", size, _command(project, "status")
    yield "physfeed clean", "", _command(project, "clean")


def _trained(data: Path, **model: Any) -> Path:
    training = {"method": "supervised", "steps": 200, "batch": 4, "model": {"width": 16} | model}
    output = data.with_name(f"{data.stem}-{'-'.join(model)}")
    Job.model_validate({"training": training, "seed": 0, "target": data, "staged": [data]}).run(
        output, QUIET
    )
    return output


def _steady(folder: Path) -> Iterator[Timed]:
    samples = {"train": 64, "val": 16, "test": 0}
    own = generate(specify("darcy", grid={"x": 33, "y": 33}, samples=samples), folder).path
    run, drawing = _trained(own), physfeed.load(_trained(own, kind="diffusion"))
    yield "physfeed.load", "", partial(physfeed.load, run)
    surrogate = physfeed.load(run)
    for count, side in ((8, 45), (200, 151)):
        size, samples = f"{count} of {side}²", {"train": 0, "val": 0, "test": count}
        spec = specify("darcy", grid={"x": side, "y": side}, samples=samples)
        path = generate(spec, folder / size).path
        data = xr.open_zarr(path).load()
        yield "physfeed check", size, _command(folder, "check", path)
        yield "physfeed predict", size, _command(folder, "predict", run, path, f"{count}.zarr")
        yield "predict", size, partial(surrogate.predict, data)
        yield "predict, to 1e-6", size, partial(surrogate.predict, data, 1e-6)
        yield "physfeed.metrics", size, partial(physfeed.metrics, data.pressure * 2, data.pressure)
        yield "sample", f"{count} of 33²", partial(drawing.sample, count)


def _rollouts(folder: Path) -> Iterator[Timed]:
    samples = {"train": 32, "val": 8, "test": 0}
    own = generate(specify("burgers", grid={"t": 21, "x": 96}, samples=samples), folder).path
    surrogate, data = physfeed.load(_trained(own, one_step=True, dropout=0.001)), xr.open_zarr(own)
    for count, steps in ((2, 10), (40, 100)):
        size, starts = f"{count} of {steps} steps", data.isel(sample=slice(count)).load()
        yield "rollout", size, partial(surrogate.rollout, starts, steps)
        yield "rollout, 16 candidates", size, partial(surrogate.rollout, starts, steps, 16)


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for group in (_planning, _steady, _rollouts):
            for call, size, work in group(Path(scratch)):
                started = time.perf_counter()
                work()
                rows.append({"call": call, "size": size, "seconds": time.perf_counter() - started})
                print(rows[-1], flush=True)
    record("commands", rows)


if __name__ == "__main__":
    main()
