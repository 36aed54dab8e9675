import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from physfeed.data.generate import write_shard
from physfeed.data.store import Store
from physfeed.progress import Progress
from physfeed.study.config import Dataset
from physfeed.study.datasets import resolve

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
QUIET = Progress("test", interval=1e9)
SMALL_GRIDS = {
    "thermal": {"x": 17, "y": 21},
    "darcy": {"x": 17, "y": 17},
    "burgers": {"t": 17, "x": 48},
}

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"the public file {name} is not beside this checkout")
    return SHARED / name


def make_spec(problem, **given):
    given = {
        "grid": SMALL_GRIDS.get(problem, {}),
        "samples": {"train": 24, "val": 6, "test": 6},
    } | given
    return resolve("test", Dataset(problem=problem, **given))


def make_store(path, problem, **given):
    spec = make_spec(problem, **given)
    write_shard(spec, range(spec.samples.total), path, QUIET)
    return Store(path)


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """One small dataset for each problem. Tests that change one must copy it."""
    folder = tmp_path_factory.mktemp("stores")
    samples = {"train": 96, "val": 12, "test": 12}
    return {
        name: make_store(folder / f"{name}.zarr", name, samples=samples) for name in SMALL_GRIDS
    }
