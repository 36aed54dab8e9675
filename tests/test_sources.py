import math

import h5py
import numpy as np
import pytest
import scipy.io
import torch
import xarray as xr
from conftest import QUIET, make_store, shared_file
from typer.testing import CliRunner

from physfeed.cli import app
from physfeed.data.sources.job import Job
from physfeed.data.sources.opened import OpenedFile, Request
from physfeed.data.store import Store
from physfeed.files import content_digest


def check(*arguments):
    result = CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.output


def opened(path, problem=None, **source):
    data = OpenedFile(Request(source={"path": path, **source}, problem=problem))
    names = [*data.layout.inputs, *data.layout.outputs]
    return data, data.read_unchecked(names, range(data.samples.total))


@pytest.fixture(scope="module")
def wave(stores):
    return xr.open_zarr(stores["burgers"].path).load()


@pytest.fixture(scope="module")
def rock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rock")
    return xr.open_zarr(make_store(folder / "a.zarr", "darcy", grid={"x": 65, "y": 65}).path).load()


def save(kind, path, start, u):
    if kind == "npz":
        np.savez_compressed(path, a=start, u=u)
    elif kind == "pt":
        torch.save({"x": torch.tensor(start), "y": torch.tensor(u)}, path)
    elif kind == "mat":
        scipy.io.savemat(path, {"input": start, "output": u, "visc": 0.01})
    elif kind == "7.3.mat":
        with h5py.File(path, "w", userblock_size=512) as file:
            file["input"], file["output"] = start.T, u.T
    elif kind == "nc":
        variables = {
            "u0": (("x", "sample"), start.T),
            "u": (("x", "sample", "time"), u.transpose(2, 0, 1)),
        }
        xr.Dataset(variables).to_netcdf(path, engine="h5netcdf")
    elif kind == "pdebench.hdf5":
        with h5py.File(path, "w") as file:
            file["tensor"], file.attrs["Nu"] = u, 0.01 * math.pi
            file["x-coordinate"], file["t-coordinate"] = (
                (np.arange(48) + 0.5) / 48,
                np.arange(18) / 16,
            )
    elif kind == "well.h5":
        with h5py.File(path, "w") as file:
            file["dimensions/time"], file["dimensions/s"] = np.arange(17) / 16, np.arange(48) / 48
            file["dimensions"].attrs["spatial_dims"] = ["s"]
            file.create_group("t0_fields")
            file["t1_fields/velocity"] = u[..., None]
            sides = file.create_group("boundary_conditions/ring")
            sides.attrs.update(bc_type="PERIODIC", associated_dims=["s"])


@pytest.mark.parametrize("kind", ["npz", "pt", "mat", "7.3.mat", "nc", "pdebench.hdf5", "well.h5"])
def test_every_format_gives_the_same_dataset(wave, tmp_path, kind):
    path = tmp_path / f"my data.{kind}"
    save(kind, path, wave.u0.values, wave.u.values)
    data, fields = opened(path, "burgers")
    np.testing.assert_array_equal(fields["u"], wave.u)
    np.testing.assert_array_equal(fields["u0"][:, 0], wave.u0)
    assert dict(data.samples) == {"train": 96, "val": 12, "test": 12}
    assert check(path, "--problem", "burgers")[0] == 0
    code, output = check(path, *["--inputs", "u0", "--outputs", "u"] * (kind == "nc"))
    assert code == 0
    assert "not judged label_error" in output

    (tmp_path / f"cut.{kind}").write_bytes(path.read_bytes()[:700])
    code, output = check(tmp_path / f"cut.{kind}")
    assert (code, "cannot read" in output) == (2, True)


def test_cell_centres_are_moved_onto_the_problems_grid(rock, tmp_path):
    centres = rock.isel(x=slice(1, None, 2), y=slice(1, None, 2))
    with h5py.File(tmp_path / "darcy.hdf5", "w") as file:
        file["nu"], file["tensor"] = (
            centres.permeability.values,
            2 * centres.pressure.values[:, None],
        )
        file["x-coordinate"], file["y-coordinate"], file.attrs["beta"] = centres.x, centres.y, 2.0
    data, fields = opened(tmp_path / "darcy.hdf5", "darcy")
    assert (data.spec.parameters["forcing"], data.grid.shape) == (2, (33, 33))
    np.testing.assert_allclose(fields["pressure"] / 2, rock.pressure[:, ::2, ::2], atol=1e-3)
    assert "not judged walls_and_start" in check(tmp_path / "darcy.hdf5", "--problem", "darcy")[1]


def test_pdebenchs_groups_and_channels_become_samples_and_fields(tmp_path):
    values = np.random.default_rng(0).random((11, 4, 5, 6, 2), dtype="float32")
    with h5py.File(tmp_path / "dr.h5", "w") as file:
        for sample, data in enumerate(values):
            file[f"{sample:04}/data"] = data
            for axis, count in zip("txy", (4, 5, 6), strict=True):
                file[f"{sample:04}/grid/{axis}"] = np.arange(count) / 2
    data, fields = opened(tmp_path / "dr.h5")
    assert list(data.layout.inputs) == ["data_0_start", "data_1_start"]
    np.testing.assert_array_equal(fields["data_1"], values[..., 1])
    np.testing.assert_array_equal(fields["data_1_start"], values[:, :1, ..., 1])


def test_the_wells_constant_fields_and_scalars_are_inputs(tmp_path):
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / "well.hdf5", "w") as file:
        for name, count in (("time", 4), ("x", 5), ("y", 6)):
            file[f"dimensions/{name}"] = np.arange(count, dtype="float32")
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        file["t0_fields/density"], file["t0_fields/depth"] = (
            rng.random((3, 4, 5, 6)),
            np.arange(6.0),
        )
        file["t0_fields/depth"].attrs.update(
            sample_varying=False, time_varying=False, dim_varying=[False, True]
        )
        file["scalars/mach"] = [1.0, 2.0, 3.0]
        file["scalars/mach"].attrs.update(sample_varying=True, time_varying=False)
    _, fields = opened(tmp_path / "well.hdf5")
    shapes = {name: tuple(field.shape) for name, field in fields.items()}
    assert shapes == {
        "depth": (3, 1, 1, 6),
        "mach": (3, 1, 1, 1),
        "density_start": (3, 1, 5, 6),
        "density": (3, 4, 5, 6),
    }


def test_what_is_ambiguous_is_asked_for(wave, tmp_path):
    square = wave.u.values[:, :16, ::3]
    np.savez(tmp_path / "a.npz", first=square[:, 0], later=square)
    code, output = check(tmp_path / "a.npz")
    assert code == 2
    assert "set `outputs`" in output
    assert "later (120, 16, 16)" in output
    names = ["--inputs", "first", "--outputs", "later"]
    assert "set `dims`" in check(tmp_path / "a.npz", *names)[1]
    assert check(tmp_path / "a.npz", *names, "--dims", "sample,t,x")[0] == 0


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_file_cannot_run_code(tmp_path):
    torch.save({"x": Trap(tmp_path / "ran")}, tmp_path / "a.pt")
    np.savez(tmp_path / "a.npz", x=np.array([Trap(tmp_path / "ran")]))
    assert [check(tmp_path / name)[0] for name in ("a.pt", "a.npz")] == [2, 2]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: p * 1.05, "the data fits forcing = 1.05"),
        (lambda p: p.swapaxes(1, 2), "x and y are swapped"),
        (lambda p: np.roll(p, 1, 0), "out of step"),
        (lambda p: np.roll(p, 1, 1), "FAILED     walls_and_start"),
        (lambda p: p[[*range(17), 18, 17, *range(19, 36)]], "failing: 17, 18"),
        (
            lambda p: np.where(np.arange(36)[:, None, None] == 5, 1e24 * p, p),
            "FAILED     magnitude",
        ),
    ],
)
def test_a_fault_in_a_file_is_named(rock, tmp_path, edit, message):
    np.savez(tmp_path / "a.npz", coeff=rock.permeability, sol=edit(rock.pressure.values))
    code, output = check(tmp_path / "a.npz", "--problem", "darcy")
    assert (code, message in output) == (1, True), output


@pytest.mark.parametrize(("problem", "side"), [("thermal", 33), ("darcy", 33), ("darcy", 65)])
def test_physfeeds_own_datasets_pass(tmp_path, problem, side):
    store = make_store(tmp_path / "a.zarr", problem, grid={"x": side, "y": side})
    code, output = check(store.path)
    assert (code, "passed     label_error" in output) == (0, True), output


def test_a_wrong_time_axis_fails(wave, tmp_path):
    wave.assign_coords(t=wave.t * 2).drop_vars("split").drop_attrs().drop_encoding().to_netcdf(
        tmp_path / "a.nc"
    )
    code, output = check(tmp_path / "a.nc", "--problem", "burgers")
    assert (code, "t spans 2 in the file" in output) == (1, True)


def test_dropped_samples_keep_the_files_numbers(wave, tmp_path):
    u = wave.u.values.copy()
    u[[3, 50]] = np.nan
    save("npz", tmp_path / "a.npz", wave.u0.values, u)
    assert "2 failing: 3, 50" in check(tmp_path / "a.npz")[1]
    assert "1 failing: 50" in check(tmp_path / "a.npz", "--drop", "3")[1]
    request = Request(
        source={"path": tmp_path / "a.npz", "drop": [3, 50]}, problem="burgers", grid={"x": 24}
    )
    Job(request=request, digest=content_digest(tmp_path / "a.npz")).run(tmp_path / "b.zarr", QUIET)
    stored = xr.open_zarr(tmp_path / "b.zarr")
    np.testing.assert_array_equal(stored.u, u[stored.source_index, :, ::2])
    assert Store(tmp_path / "b.zarr").samples.total == 118


@pytest.mark.parametrize(
    ("viscosity", "duration", "code", "message"),
    [
        (0.01, 0.96, 0, "13 passed"),
        (0.01, 1.0, 1, "fits duration = 0.96"),
        (0.02, 0.96, 1, "fits viscosity = 0.01"),
    ],
)
def test_the_public_burgers_file(viscosity, duration, code, message):
    file = shared_file("neuraloperator/burgers_test_16.pt")
    found, output = check(
        file,
        "--problem",
        "burgers",
        "--set",
        f"viscosity={viscosity}",
        "--set",
        f"duration={duration}",
    )
    assert (found, message in output) == (code, True), output


def test_the_public_darcy_file_breaks_the_maximum_principle():
    file = shared_file("neuraloperator/darcy_train_16.pt")
    negative = (torch.load(file)["y"].flatten(1).amin(dim=1) < 0).nonzero().flatten().tolist()
    code, output = check(
        file, "--problem", "darcy", "--set", "low=1", "--set", "high=18", "--set", "forcing=50"
    )
    assert code == 1
    assert f"12 failing: {', '.join(map(str, negative))}\n" in output
