import json

import numpy as np
import pytest
import xarray as xr
from conftest import shared_file
from hypothesis import given
from hypothesis import strategies as st

import physfeed
from physfeed.scoring import Scorer

DIMS = ("sample", "t", "x", "y")


def labelled(values):
    return xr.DataArray(values, dims=DIMS[: values.ndim])


def test_metrics_match_the_values_from_pdebench():
    for case in json.loads(shared_file("pdebench_metrics.json").read_text()):
        shape, r = case.pop("shape"), np.random.RandomState(case.pop("seed"))
        target = r.standard_normal(shape)
        prediction = target + 0.1 * r.standard_normal(shape)
        prediction += 0.05 * r.standard_normal((shape[0],) + (1,) * (len(shape) - 1))
        found = physfeed.metrics(labelled(prediction), labelled(target))
        assert {name: found[name] for name in case} == pytest.approx(case, rel=1e-6)


def test_a_constant_offset_has_known_scores():
    target = labelled(np.full((3, 2, 32, 32), 4.0))
    found = physfeed.metrics(target + 0.5, target)
    wanted = dict.fromkeys(("rmse", "max_error", "crmse", "brmse", "brmse_inner"), 0.5)
    wanted |= {"rel_l2": 0.125, "nrmse": 0.125, "frmse_low": 0.125, "frmse_mid": 0, "frmse_high": 0}
    assert found == pytest.approx(wanted)


@pytest.mark.parametrize(("kx", "ky"), [(3, 3), (3, -3), (0, 5), (5, 0)])
def test_frmse_counts_every_quadrant(kx, ky):
    x, y = np.ogrid[:32, :32]
    wave = np.cos(2 * np.pi * (kx * x + ky * y) / 32)[None, None]
    found = physfeed.metrics(labelled(1 + wave), labelled(1 + 0 * wave))
    assert found["frmse_mid"] == pytest.approx(np.sqrt(0.5) / 8)


def test_the_inner_ring_sees_what_a_hard_wall_hides():
    target, error = np.ones((1, 1, 9, 9)), np.zeros((1, 1, 9, 9))
    error[..., 1:-1, 1:-1] = 2
    found = physfeed.metrics(labelled(target + error), labelled(target))
    assert (found["brmse"], found["brmse_inner"]) == (0, 2)


@given(st.integers(1, 6), st.permutations(DIMS))
def test_scores_depend_on_neither_blocks_nor_the_order_of_dimensions(cut, order):
    prediction, target = np.random.default_rng(0).standard_normal((2, 7, 2, 26, 28))
    scorer = Scorer([1, 1])
    scorer.add(prediction[:cut], target[:cut])
    scorer.add(prediction[cut:], target[cut:])
    whole = physfeed.metrics(labelled(prediction).transpose(*order), labelled(target))
    assert scorer.result() == pytest.approx(whole)


def test_arrays_that_do_not_match_are_refused():
    target = xr.DataArray(np.ones(4), coords={"x": [0.0, 1, 2, 3]})
    with pytest.raises(physfeed.PhysfeedError, match="sizes"):
        physfeed.metrics(target[:3], target)
    with pytest.raises(physfeed.PhysfeedError, match="coordinate 'x'"):
        physfeed.metrics(target[::-1], target)
