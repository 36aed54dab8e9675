import json

import numpy as np
import pytest
import xarray as xr
from conftest import QUIET

import physfeed
from physfeed import PhysfeedError
from physfeed.training.job import Job


@pytest.fixture(scope="module")
def folder(stores, tmp_path_factory):
    training = {"method": "pino", "labels": 0, "steps": 150, "batch": 8}
    training["model"] = {"width": 8, "modes": 8, "layers": 2}
    path, data = tmp_path_factory.mktemp("run") / "model", stores["darcy"].path
    Job(training=training, seed=0, target=data, staged=[data]).run(path, QUIET)
    return path


@pytest.fixture(scope="module")
def surrogate(folder):
    return physfeed.load(folder)


@pytest.fixture(scope="module")
def rock(stores):
    return xr.open_zarr(stores["darcy"].path).isel(sample=slice(-6, None)).load()


def errors(found, truth):
    return np.sqrt(((found - truth) ** 2).sum(("x", "y")) / (truth**2).sum(("x", "y")))


def test_each_prediction_says_how_wrong_it_is(surrogate, rock):
    found = surrogate.predict(rock)
    true = errors(found.pressure, rock.pressure)
    np.testing.assert_allclose(found.error_estimate, true, rtol=0.02)
    assert ((true <= found.error_bound) & (found.error_bound < 1.2 * true)).all()
    assert found.split.values.tolist() == ["test"] * 6


def test_inputs_far_from_training_get_a_large_estimate(surrogate, rock):
    strange = rock.assign(permeability=rock.permeability * 30)
    found = surrogate.predict(strange)
    np.testing.assert_allclose(
        found.error_estimate, errors(found.pressure, rock.pressure / 30), rtol=0.05
    )
    assert (found.error_estimate > 0.5).all()


def test_an_unphysical_input_gets_no_estimate_and_meets_no_tolerance(surrogate, rock):
    negative = rock.assign(permeability=rock.permeability - 5)
    estimate = surrogate.predict(negative).error_estimate
    assert estimate.isnull().all()
    assert "did not converge" in estimate.attrs["nan_reason"]
    with pytest.raises(PhysfeedError, match="sample 0 cannot be refined"):
        surrogate.predict(negative, tolerance=1e-3)


def test_a_tolerance_is_met(surrogate, rock):
    assert (errors(surrogate.predict(rock, tolerance=1e-6).pressure, rock.pressure) < 1e-6).all()


def test_one_sample_on_any_grid_in_any_order_of_dimensions(surrogate):
    permeability = np.where(np.arange(30)[:, None] < np.arange(23), 3.0, 12.0)
    found = surrogate.predict(xr.Dataset({"permeability": (("y", "x"), permeability.T)}))
    assert found.pressure.sizes == {"x": 30, "y": 23}
    assert 0 < found.error_estimate < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.rename(permeability="permeabilty"), "Did you mean 'permeabilty'"),
        (lambda d: d.isel(x=0), "has dimensions"),
        (lambda d: d.isel(x=slice(9)), "'x' runs from 0 to 0.5"),
        (
            lambda d: d.assign(permeability=d.permeability.where(d.x < 1)),
            "NaN or infinity in sample 0",
        ),
        (lambda d: d.assign_attrs(parameters={"forcing": 2.0}), "has forcing = 2.0"),
        (lambda d: d.permeability, "expected an xarray Dataset"),
    ],
)
def test_bad_inputs_are_named(surrogate, rock, change, message):
    with pytest.raises(PhysfeedError, match=message):
        surrogate.predict(change(rock))


def test_fine_tuning_helps_an_instance_unless_the_anchor_holds_it(surrogate, rock):
    one = rock.isel(sample=[0])
    before = surrogate.predict(one).error_estimate.item()
    free, held = (
        surrogate.fine_tune(one, 60, anchor=a).predict(one).error_estimate.item() for a in (0, 100)
    )
    assert free < before / 2
    assert held == pytest.approx(before, rel=0.1)
    assert surrogate.predict(one).error_estimate.item() == before


def test_loading_never_imports_a_file_that_the_run_names(folder, rock, tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    description = json.loads((folder / "model.json").read_text())
    description["dataset"]["problem"] = f"{tmp_path / 'trap.py'}:Trap"
    (tmp_path / "model.json").write_text(json.dumps(description))
    (tmp_path / "weights.safetensors").write_bytes((folder / "weights.safetensors").read_bytes())
    estimate = physfeed.load(tmp_path).predict(rock).error_estimate
    assert estimate.isnull().all()
    assert "pass problem=" in estimate.attrs["nan_reason"]
    assert not (tmp_path / "ran").exists()

    (tmp_path / "model.json").write_text(json.dumps(description | {"format_version": 99}))
    with pytest.raises(PhysfeedError, match="format version 99"):
        physfeed.load(tmp_path)
