import pytest
import torch
from conftest import QUIET
from test_training import Killed, killed_at

import physfeed
from physfeed import PhysfeedError
from physfeed.evaluation.samples import sample_quality, with_true_outputs
from physfeed.models.diffusion import LOUDEST
from physfeed.models.saved import load_model
from physfeed.numerics.batches import relative_l2
from physfeed.training import loop
from physfeed.training.job import Job
from physfeed.training.sources import generator_for

MODEL = {"kind": "diffusion", "width": 4}
PUBLISHED = {"method": "pirf", "labels": 0, "batch": 2, "lr": 5e-3}


def fit(store, path, start=None, progress=QUIET, **training):
    training |= {"model": MODEL} | ({"init_from": "base"} if start else {})
    job = Job(training=training, seed=0, target=store.path, staged=[store.path], start=start)
    job.run(path, progress)
    return load_model(path)[0]


@pytest.fixture(scope="module")
def base(stores, tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "model"
    fit(stores["darcy"], path, method="supervised", steps=200, batch=8)
    return path


def test_the_sampler_is_right_for_a_gaussian(base):
    """With a core that gives zero, the denoiser is exact for a unit Gaussian."""
    model = load_model(base)[0]
    model.core.forward = lambda image, level: 0 * image[:, :2]
    noise = model.noise(generator_for(0), 2)
    found = model.image(model.sample(noise))[:, 1, 1:-1, 1:-1]
    wanted = noise[:, 1, 1:-1, 1:-1] * LOUDEST / (1 + LOUDEST**2) ** 0.5
    assert relative_l2(found, wanted).max() < 0.04


def test_samples_resemble_the_data_and_say_how_wrong_they_are(stores, base):
    found = physfeed.load(base).sample(12, seed=1)
    drawn = {name: torch.from_numpy(found[name].values) for name in ("permeability", "pressure")}
    true = relative_l2(drawn["pressure"], with_true_outputs(stores["darcy"], drawn)["pressure"])
    torch.testing.assert_close(
        torch.from_numpy(found.error_estimate.values).float(), true, rtol=0.03, atol=0
    )
    assert true.mean() < 0.4
    assert 0.7 < sample_quality(stores["darcy"], drawn)["diversity_permeability"] < 1.3
    assert not drawn["pressure"][:, 0].any()
    with pytest.raises(PhysfeedError, match="call sample"):
        physfeed.load(base).predict(found)


def test_the_guards_see_a_hacked_reward(stores):
    store = stores["darcy"]
    real = store.read(["permeability", "pressure"], store.samples.ranges["test"])
    flat = with_true_outputs(store, {"permeability": torch.full_like(real["permeability"], 5)})
    honest, hacked = sample_quality(store, real), sample_quality(store, flat)
    assert max(honest["residual"], hacked["residual"]) < 1e-4
    assert (honest["diversity_pressure"], honest["spectrum_gap_pressure"]) == (1, 0)
    assert hacked["diversity_permeability"] == 0
    assert hacked["spectrum_gap_permeability"] > 10


def test_the_reward_lowers_the_residual_through_the_top_layers_alone(stores, base, tmp_path):
    store, before = stores["darcy"], load_model(base)[0]
    after = fit(
        store,
        tmp_path / "m",
        base,
        **PUBLISHED | {"steps": 30, "lr": 0.02, "reward": {"layers": "top"}},
    )
    pairs = zip(before.core.parameters(), after.core.parameters(), strict=True)
    assert {id(new) for old, new in pairs if not old.equal(new)} == set(
        map(id, after.core.top_decoder())
    )
    old, new = (
        sample_quality(store, m.draw(generator_for(1), 8))["residual"] for m in (before, after)
    )
    assert new < 0.8 * old


def test_the_penalty_holds_the_weights_near_their_start(stores, base, tmp_path):
    def drift(penalty):
        settings = PUBLISHED | {"steps": 10, "reward": {"penalty": penalty}}
        after = fit(stores["darcy"], tmp_path / str(penalty), base, **settings)
        pairs = zip(load_model(base)[0].parameters(), after.parameters(), strict=True)
        return sum((new - old).square().sum() for old, new in pairs)

    assert drift(100) < 0.5 * drift(0)


def test_a_broken_tuning_resumes_to_the_same_weights(stores, base, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    settings = {"method": "pirf", "batch": 1, "steps": 5, "reward": {"penalty": 1}}
    whole = fit(stores["darcy"], tmp_path / "whole", base, **settings)
    with pytest.raises(Killed):
        fit(stores["darcy"], tmp_path / "broken", base, killed_at(4), **settings)
    resumed = fit(stores["darcy"], tmp_path / "broken", base, **settings)
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
