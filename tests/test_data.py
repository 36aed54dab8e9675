import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
from conftest import QUIET, make_spec, make_store

from physfeed.data.generate import write_shard
from physfeed.data.merge import merge
from physfeed.data.store import Store
from physfeed.errors import PhysfeedError


def test_xarray_opens_a_store_with_no_options_and_no_warning(stores):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        wave, die = (xr.open_zarr(stores[name].path).load() for name in ("burgers", "thermal"))
    assert (wave.u.dims, wave.u0.dims) == (("sample", "t", "x"), ("sample", "x"))
    assert wave.split.values.tolist() == ["train"] * 96 + ["val"] * 12 + ["test"] * 12
    assert (float(wave.t[-1]), float(wave.x[-1])) == pytest.approx((1, 47 / 48))
    np.testing.assert_array_equal(wave.u.isel(t=0), wave.u0)
    assert (float(die.x[-1]), die.temperature.attrs["units"]) == (0.01, "K")
    assert die.attrs["parameters"] == {"conductance": 0.075, "length": 0.01}
    assert die.attrs["boundaries"]["temperature"]["y+"] == {"kind": "value", "value": 0}
    assert {"equation", "units", "seed", "format_version"} <= set(die.attrs)


@pytest.mark.parametrize("problem", ["darcy", "burgers"])
def test_data_is_the_same_for_any_shard_size(tmp_path, problem):
    spec, opened = make_spec(problem, samples={"train": 500, "val": 10, "test": 10}), []
    for size, count in ((1, 3), (10_000, 1)):
        shards = {tmp_path / f"{size}-{samples.start}": samples for samples in spec.shards(size)}
        assert len(shards) == count
        for path, samples in shards.items():
            write_shard(spec, samples, path, QUIET)
        merge(list(shards), tmp_path / f"{size}.zarr")
        opened.append(xr.open_zarr(tmp_path / f"{size}.zarr"))
        assert Store(tmp_path / f"{size}.zarr").audit()["equations"].violation.isfinite().all()
    xr.testing.assert_identical(*opened)


def test_more_training_samples_leave_the_test_split_alone(tmp_path, stores):
    fewer = make_store(
        tmp_path / "fewer.zarr", "thermal", samples={"train": 5, "val": 1, "test": 12}
    )
    first, second = (xr.open_zarr(store.path).power[-12:] for store in (fewer, stores["thermal"]))
    np.testing.assert_array_equal(first, second)


def test_a_finer_solve_is_stored_at_the_coarse_points(tmp_path):
    fine = make_store(tmp_path / "fine.zarr", "darcy", grid={"x": 33, "y": 49})
    coarse = make_store(tmp_path / "coarse.zarr", "darcy", solve_grid={"x": 33, "y": 49})
    strided = xr.open_zarr(fine.path).isel(x=slice(None, None, 2), y=slice(None, None, 3))
    xr.testing.assert_allclose(strided, xr.open_zarr(coarse.path))


@pytest.mark.parametrize("fault", ["flipped", "missing"])
def test_a_damaged_chunk_is_never_read_as_data(tmp_path, stores, fault):
    path = shutil.copytree(stores["darcy"].path, tmp_path / "copy.zarr")
    chunk = path / "pressure/c/0/0/0"
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content) if fault == "flipped" else chunk.unlink()
    with pytest.raises(PhysfeedError, match=r"damaged.*pressure"):
        Store(path).read(["pressure"], range(4))


def test_a_failed_shard_leaves_nothing_behind(tmp_path, monkeypatch):
    spec = make_spec("thermal")
    monkeypatch.setattr(
        type(spec.pde), "solve", lambda self, inputs, grid: {"temperature": np.ones(3)}
    )
    with pytest.raises(PhysfeedError, match=r"solve\(\) returned, 'temperature' has shape \(3,\)"):
        write_shard(spec, range(4), tmp_path / "shard", QUIET)
    assert not list(tmp_path.iterdir())
