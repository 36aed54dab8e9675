import math

import numpy as np
import pytest
import torch
import xarray as xr
from conftest import QUIET, ROOT, make_store
from test_config import plan
from test_training import Killed, killed_at, poisoned, same_weights, start, trained

import physfeed
from physfeed import PhysfeedError
from physfeed.evaluation.rollouts import RolloutScorer, persistence
from physfeed.feedback.estimate import distance
from physfeed.models.saved import load_critic, load_model
from physfeed.models.search import Search
from physfeed.problems.windows import cut
from physfeed.training import loop
from physfeed.training.job import Job
from physfeed.training.sources import generator_for

STEPPER = {"one_step": True, "width": 8, "modes": 16, "layers": 2}
RODS = ROOT / "tests" / "rods.py"


@pytest.fixture(scope="module")
def rod(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("rod") / "rod.zarr", f"{RODS}:Rod")


def held_out(store):
    return store.read([*store.layout.inputs, *store.layout.outputs], store.samples.ranges["test"])


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "supervised"},
        {"method": "pino", "labels": 0},
        {"method": "pino", "labels": 4, "physics": {"residual": "plain"}},
    ],
    ids=str,
)
def test_a_rollout_beats_persistence(stores, tmp_path, settings):
    store = stores["burgers"]
    model = trained(store, tmp_path, model=STEPPER, steps=150, **settings).model
    fields = held_out(store)
    still = distance(store.layout, persistence({"u": fields["u"]}), fields).mean()
    assert distance(store.layout, model(fields, store.grid), fields).mean() < 0.3 * still


@pytest.mark.parametrize(
    "settings", [{"method": "supervised"}, {"method": "pino", "labels": 0}], ids=str
)
def test_a_rollout_follows_a_wall_that_varies_in_time(rod, tmp_path, settings):
    model, fields = (
        trained(rod, tmp_path, model=STEPPER, steps=400, **settings).model,
        held_out(rod),
    )
    found = model(fields, rod.grid)
    torch.testing.assert_close(found["u"][:, :, :1], fields["end"])
    assert not found["u"][:, :, -1].any()
    assert distance(rod.layout, found, fields).mean() < 0.25


def test_a_rollout_with_no_labels_reads_no_solution(stores, tmp_path):
    settings = {"method": "pino", "labels": 0, "model": STEPPER}
    blind = poisoned(stores["burgers"], tmp_path / "blind.zarr")
    assert same_weights(*(trained(s, tmp_path, **settings) for s in (stores["burgers"], blind)))


def test_a_broken_run_resumes_its_own_rollouts_and_its_critic(stores, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    settings = {"method": "pino", "labels": 4, "steps": 30, "critic_steps": 40, "unroll": 4}
    settings["model"] = STEPPER | {"dropout": 0.1}
    whole = trained(stores["burgers"], tmp_path / "whole", **settings)
    for step in (12, 21, 35):
        with pytest.raises(Killed):
            start(stores["burgers"], tmp_path / "broken", **settings).train(killed_at(step))
    resumed = trained(stores["burgers"], tmp_path / "broken", **settings)
    assert same_weights(whole, resumed)
    assert all(map(torch.equal, whole.critic.parameters(), resumed.critic.parameters()))


def test_windows_are_cut_from_each_samples_own_frame():
    fields = {"u": torch.arange(10.0).view(2, 5, 1), "fixed": torch.ones(2, 1, 1)}
    found = cut(fields, torch.tensor([0, 2]), 2)
    assert found["u"].flatten(1).tolist() == [[0, 1, 2], [7, 8, 9]]
    assert found["fixed"].shape == (2, 1, 1)


def test_a_drifting_wave_loses_correlation_when_the_cosine_says(stores):
    store = stores["burgers"]
    t, x = (store.grid.coordinate(name) for name in "tx")
    truth = torch.sin(2 * math.pi * x).expand(1, *store.grid.shape)
    scorer = RolloutScorer(store)
    scorer.add({"u0": truth[:, :1], "u": truth}, {"u": (1 + t) * torch.sin(2 * math.pi * x - t)})
    found = scorer.result()
    assert found["correlated_for"] == math.floor(16 * math.acos(0.8)) / 16
    assert found["error"][-1] == pytest.approx(math.sqrt(5 - 4 * math.cos(1)))
    assert found["spectrum_gap"] == pytest.approx(0.9, abs=0.02)
    assert found["drift"]["energy_decay"] == pytest.approx(1 / 16)
    assert found["drift"]["momentum"] < 1e-12


@pytest.fixture(scope="module")
def folder(stores, tmp_path_factory):
    training = {
        "method": "supervised",
        "steps": 200,
        "batch": 8,
        "critic_steps": 200,
        "precision": "float32",
    }
    training["model"] = STEPPER | {"dropout": 0.05}
    path, data = tmp_path_factory.mktemp("run") / "model", stores["burgers"].path
    Job(training=training, seed=0, target=data, staged=[data]).run(path, QUIET)
    return path


def test_each_pick_beats_a_single_draw_at_what_it_picks_for(stores, folder):
    store, (model, description) = stores["burgers"], load_model(folder)
    fields, critic = held_out(store), load_critic(folder, model)

    def searched(pick, count=16):
        return Search(model, pick, count, store.spec.pde, critic)(
            fields, store.grid, generator_for(0)
        )

    def error(*how):
        return distance(store.layout, searched(*how), fields).mean()

    def drift(*how):
        return store.spec.pde.invariants(searched(*how), store.grid)["momentum"].violation.mean()

    assert drift("conservation") < 0.5 * drift("mean", 1)
    found = {pick: error(pick) for pick in ("mean", "learned", "estimate", "blend")}
    assert max(found.values()) < error("mean", 1)
    assert found["blend"] < found["estimate"]
    assert error("oracle") < found["learned"]
    assert description["ledger"]["critic_misordered"] < 0.4


@pytest.fixture(scope="module")
def waves(stores):
    return xr.open_zarr(stores["burgers"].path).isel(sample=slice(-2, None)).load()


def test_a_surrogate_rolls_out_past_its_data_and_says_how_wrong_it_is(folder, waves, tmp_path):
    surrogate, settings = (
        physfeed.load(folder),
        {"parameters": {"duration": 2}, "grid": {"t": 33, "x": 48}},
    )
    long = xr.open_zarr(make_store(tmp_path / "long.zarr", "burgers", **settings).path)
    long = long.isel(sample=slice(2))
    found = surrogate.rollout(long, steps=32)
    xr.testing.assert_allclose(found.u, surrogate.predict(long).u)
    true = physfeed.metrics(found.u.isel(t=slice(1, None)), long.u.isel(t=slice(1, None)))["rel_l2"]
    assert found.error_estimate.mean() == pytest.approx(true, rel=0.1)
    np.testing.assert_allclose(
        surrogate.rollout(waves, steps=4).u, surrogate.predict(waves).u[:, :5]
    )


def test_a_seed_names_one_search(folder, waves):
    first, again, other = (
        physfeed.load(folder).rollout(waves, 3, candidates=4, pick="learned", seed=seed).u
        for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_frames_at_another_spacing_are_refused(folder, waves):
    with pytest.raises(PhysfeedError, match="even steps"):
        physfeed.load(folder).predict(waves.isel(t=slice(None, None, 2)))


STUDY = """\
name: demo
datasets:
  wave: {{problem: burgers}}
  sparse: {{problem: burgers, grid: {{t: 11}}}}
  rock: {{problem: darcy}}
  clocked: {{problem: "{rods}:Clocked"}}
experiments:
  first: {{method: pino, model: {{one_step: true}}, {experiment}}}
"""


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ("dataset: rock", "needs a time axis"),
        ("dataset: clocked", "the term 'heater' uses the time"),
        ("dataset: sparse, unroll: 11", "unroll is 11"),
        ("dataset: wave, test_on: [sparse]", "steps by 0.01, but the frames of 'sparse' are 0.1"),
        ("dataset: wave, search: {}", "first.search: .* dropout"),
        ("dataset: wave, critic_steps: 9", "needs model.dropout"),
    ],
)
def test_a_rollout_that_cannot_work_is_refused_at_once(tmp_path, experiment, message):
    with pytest.raises(PhysfeedError, match=message):
        plan(tmp_path, text=STUDY.format(rods=RODS, experiment=experiment))
