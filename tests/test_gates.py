import re

import pytest
import torch
from conftest import QUIET, make_store
from faults import CLEAN, clean, failures, faults

from physfeed.errors import PhysfeedError
from physfeed.files import read_json
from physfeed.gates import solver
from physfeed.gates.config import CHECKS, GateSettings
from physfeed.gates.job import Job
from physfeed.problems.builtin.thermal import Thermal


@pytest.mark.parametrize(
    "fault", list(faults()), ids=lambda fault: f"{fault.problem}: {fault.kind}"
)
def test_a_planted_fault_is_stopped_and_named(fault, tmp_path):
    message = failures(fault, tmp_path)
    assert re.search(fault.cause, message), message


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("problem", CLEAN)
def test_clean_data_raises_no_alarm(problem, seed, tmp_path):
    assert failures(clean(problem, seed), tmp_path) == ""


def test_a_check_fails_only_until_it_is_waived_by_name(tmp_path):
    store, output = (
        make_store(tmp_path / "a.zarr", "darcy", grid={"x": 9, "y": 9}),
        tmp_path / "gate",
    )
    with pytest.raises(PhysfeedError, match="label_error"):
        Job(dataset=store.path, settings=GateSettings(waive=["order"])).run(output, QUIET)
    assert not output.exists()
    Job(dataset=store.path, settings=GateSettings(waive=["label_error"])).run(output, QUIET)
    statuses = {verdict["check"]: verdict["status"] for verdict in read_json(output)}
    assert (statuses["label_error"], statuses["order"]) == ("waived", "passed")
    assert set(statuses) - set(CHECKS) == {"maximum_principle"}


@pytest.mark.parametrize(
    ("errors", "passes"),
    [
        ([4e-3, 1e-3, 2.5e-4], True),
        ([4e-3, 2e-3, 1e-3], False),
        ([4e-3, 1e-3, 9e-4], False),
        ([1e-3, 1e-9, 2e-9], True),
        ([4e-3, 1e-3, float("nan")], False),
    ],
)
def test_the_order_check_wants_the_promised_rate_down_to_rounding(errors, passes):
    assert solver.convergence_order(errors, 2).passed == passes


def test_a_term_that_escapes_autodiff_is_caught():
    class Leaky(Thermal):
        def equations(self, fields, d):
            terms = super().equations(fields, d)["temperature"]
            return {"temperature": terms | {"loss": -1e4 * fields["temperature"].detach()}}

    class NumPy(Thermal):
        def equations(self, fields, d):
            u = torch.from_numpy(fields["temperature"].numpy())
            return super().equations(fields | {"temperature": u}, d)

    grid = Thermal().layout.grid(Thermal.default_grid)
    assert not solver.differentiable(Leaky(), grid).passed
    with pytest.raises(PhysfeedError, match="cannot be differentiated"):
        solver.differentiable(NumPy(), grid)
