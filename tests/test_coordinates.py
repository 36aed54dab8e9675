import math

import numpy as np
import pytest
import torch
import xarray as xr
from conftest import QUIET, make_spec
from test_training import Killed, killed_at, same_weights, start, trained

import physfeed
from physfeed.data.generate import write_shard
from physfeed.data.store import Store
from physfeed.feedback.estimate import distance
from physfeed.feedback.residual import summed_terms
from physfeed.models.config import ModelSettings
from physfeed.models.kinds import build
from physfeed.numerics.grid import Grid, Span
from physfeed.numerics.pointwise import PointCalculus, at_points
from physfeed.problems.builtin.convection import Convection
from physfeed.problems.builtin.darcy import Darcy
from physfeed.study.config import Dataset
from physfeed.study.datasets import resolve
from physfeed.training import loop, second_order
from physfeed.training.config import Training
from physfeed.training.job import Job

SQUARE = Grid.over({"x": Span("walled", 1.0), "y": Span("walled", 2.0)}, {"x": 65, "y": 129})
PINN = {
    "method": "pino",
    "model": {"kind": "pinn", "width": 12, "layers": 2},
    "physics": {"points": 192},
}


def somewhere(count=50):
    generator = torch.Generator().manual_seed(0)
    fractions = torch.rand(2, count, dtype=torch.float64, generator=generator)
    return {
        a.name: (a.length * f).requires_grad_() for a, f in zip(SQUARE.axes, fractions, strict=True)
    }


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    path = tmp_path_factory.mktemp("ring") / "ring.zarr"
    given = Dataset(problem="convection", parameters={"beta": 6}, grid={"t": 20, "x": 32})
    write_shard(resolve("ring", given), range(1), path, QUIET)
    return Store(path)


@pytest.mark.parametrize("samples", [1, 3])
def test_autodiff_gives_each_sample_its_own_derivatives(samples):
    points = somewhere()
    x, y, k = points["x"], points["y"], torch.arange(1.0, samples + 1)[:, None]
    d, u = PointCalculus(SQUARE, points), torch.sin(k * x) * y**2
    torch.testing.assert_close(d.derivative(u * u / 2, "y"), 2 * y**3 * torch.sin(k * x) ** 2)
    torch.testing.assert_close(d.laplacian(u), (2 - (k * y) ** 2) * torch.sin(k * x))


def test_an_input_between_its_nodes_has_a_slope():
    """Or ∇·(a∇u) would silently become a Δu."""
    points = somewhere()
    x, y = points["x"], points["y"]
    a = at_points(2 + SQUARE.coordinate("x").sin() + 0 * SQUARE.coordinate("y"), SQUARE, points)
    fields = {"permeability": a, "pressure": (x**2 * y)[None]}
    found = summed_terms(Darcy(), fields, PointCalculus(SQUARE, points))["pressure"]
    wanted = 2 * y * (2 + x.sin() + x * x.cos()) + 1
    torch.testing.assert_close(found[0], wanted, rtol=1e-3, atol=0)


def test_the_jacobian_has_a_row_for_each_point(ring, tmp_path):
    model = PINN["model"] | {"raw_coordinates": True}
    run = start(
        ring, tmp_path, **PINN | {"model": model, "physics": {"points": 8, "wall_weight": 3}}
    )
    objective = run._enter(0)
    batch, weights = objective.batch(0), list(run.model.parameters())
    misfit, jacobian = second_order._jacobian(objective, run.model, batch)
    loss = objective.loss(run.model, batch)
    gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])
    assert len(misfit) == 8 + 2 + 2
    assert misfit @ misfit == pytest.approx(loss.item())
    np.testing.assert_allclose(2 * misfit @ jacobian, gradient, atol=1e-12)


def test_a_pinn_learns_convection_without_solving_it(ring, tmp_path, monkeypatch):
    monkeypatch.setattr(Convection, "solve", None)
    ramp = {"parameter": "beta", "start": 1, "stages": 3, "until": 1e-2}
    training = Training(**PINN | {"method": "curriculum", "steps": 200, "ramp": ramp})
    Job(training=training, seed=0, target=ring.path, staged=[ring.path] * 4).run(
        tmp_path / "run", QUIET
    )
    monkeypatch.undo()
    surrogate = physfeed.load(tmp_path / "run")
    t, x = np.linspace(0, 1, 31), np.arange(50) * (2 * math.pi / 50)
    inputs = xr.Dataset({"u0": (("sample", "x"), np.sin(x)[None])}, {"t": t, "x": x})
    found, wanted = surrogate.predict(inputs), np.sin(x - 6 * t[:, None])
    error = np.linalg.norm(found.u[0, 1:] - wanted[1:]) / np.linalg.norm(wanted[1:])
    assert error < 3e-3
    assert found.error_estimate.item() == pytest.approx(error, rel=0.05)
    with pytest.raises(physfeed.PhysfeedError, match="own inputs"):
        surrogate.predict(2 * inputs)


@pytest.mark.parametrize("optimizer", ["levenberg_marquardt", "lbfgs"])
def test_a_pinn_resumes_to_the_same_weights(ring, tmp_path, monkeypatch, optimizer):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(second_order, "LBFGS_ITERATIONS", 5)
    ramp = {"parameter": "beta", "start": 1, "stages": 2, "until": 10, "share": 0.9}
    settings = PINN | {"method": "curriculum", "ramp": ramp, "optimizer": optimizer}
    whole = trained(ring, tmp_path / "whole", **settings)
    for step in (2, 4, 8):
        with pytest.raises(Killed):
            start(ring, tmp_path / "broken", **settings).train(killed_at(step))
    assert same_weights(whole, trained(ring, tmp_path / "broken", **settings))
    assert whole.ledger.stage_starts == [0, 3, 6]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "pino", "labels": 0, "physics": {"residual": "autodiff", "points": 64}},
        {"method": "supervised"},
    ],
    ids=str,
)
def test_a_deeponet_learns_burgers(stores, tmp_path, settings):
    store, model = stores["burgers"], {"kind": "deeponet", "width": 24, "layers": 2}
    run = trained(store, tmp_path, model=model, steps=300, batch=16, **settings)
    test = store.read(["u0", "u"], store.samples.ranges["test"])
    with torch.no_grad():
        assert distance(store.layout, run.model(test, store.grid), test).mean() < 0.25


def test_a_deeponet_is_periodic_and_takes_any_grid():
    spec = make_spec("burgers")
    model = build(spec.layout, spec.stored_grid, ModelSettings(kind="deeponet", width=8))
    fine = spec.stored_grid.refined(2)
    u0 = torch.sin(2 * math.pi * fine.coordinate("x"))
    sensed = {"u0": fine.restrict(u0, spec.stored_grid)}
    coarse = model(sensed, spec.stored_grid)["u"]
    torch.testing.assert_close(
        fine.restrict(model({"u0": u0}, fine)["u"], spec.stored_grid), coarse
    )
    ends = model(sensed, {"t": torch.full((2,), 0.3), "x": torch.tensor([0.0, 1.0])})["u"]
    torch.testing.assert_close(ends[:, 0], ends[:, 1])
