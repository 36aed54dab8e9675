"""Datasets and training runs for the benchmarks, made by the same code as in a study."""

import tempfile
from pathlib import Path
from typing import Any

import torch

from physfeed.data.generate import write_shard
from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.feedback.estimate import distance
from physfeed.models.network import Network
from physfeed.progress import Progress
from physfeed.study.config import Dataset
from physfeed.study.datasets import resolve
from physfeed.training.config import Training
from physfeed.training.kinds import kind_of_run
from physfeed.training.run import Run
from physfeed.training.schedule import stages_of

QUIET = Progress("benchmark", interval=120)


def specify(problem: str, **settings: Any) -> DatasetSpec:
    return resolve(problem, Dataset(problem=problem, **settings))


def generate(spec: DatasetSpec, folder: Path) -> Store:
    path = folder / f"{spec.problem}.zarr"
    write_shard(spec, range(spec.samples.total), path, QUIET)
    return Store(path)


def train(store: Store, seed: int = 0, **settings: Any) -> Run:
    with tempfile.TemporaryDirectory() as work:
        training = Training(**{"method": "supervised", **settings})
        staged = [store.path] * len(stages_of(training, store.spec))
        run = kind_of_run(training)(training, seed, store.path, staged, Path(work))
        run.train(QUIET)
    return run


@torch.no_grad()
def error(model: Network, store: Store, split: str) -> float:
    names = [*store.layout.inputs, *store.layout.outputs]
    fields = store.read(names, store.samples.ranges[split])
    return float(distance(store.layout, model(fields, store.grid), fields).mean())
