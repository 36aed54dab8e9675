import math
import shutil

import numpy as np
import pytest
import torch
import zarr
from conftest import QUIET, make_spec, make_store
from hypothesis import given
from hypothesis import strategies as st

from physfeed.data.spec import Splits
from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.evaluation.baselines import mean_label
from physfeed.feedback.estimate import distance
from physfeed.training import balance, loop, sources
from physfeed.training.config import Training
from physfeed.training.kinds import kind_of_run
from physfeed.training.objective import data_error
from physfeed.training.optimizer import Soap
from physfeed.training.schedule import plan_labels, stages_of

TINY = {"model": {"width": 8, "modes": 8, "layers": 2}, "steps": 12, "batch": 4}


def start(store, work, seed=0, **settings):
    training = Training(**TINY | settings)
    return kind_of_run(training)(
        training, seed, store.path, [store.path] * len(stages_of(training, store.spec)), work
    )


def trained(store, work, **settings):
    run = start(store, work, **settings)
    run.train(QUIET)
    return run


def same_weights(first, second):
    pairs = zip(first.model.state_dict().values(), second.model.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def poisoned(store, path, keep=()):
    """A copy in which every solution but those kept is NaN."""
    group = zarr.open_group(shutil.copytree(store.path, path))
    for name in store.layout.outputs:
        values = np.full(group[name].shape, np.nan, "float32")
        values[list(keep)] = group[name][:][list(keep)]
        group[name][:] = values
    return Store(path)


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        ("darcy", {"method": "supervised"}),
        ("darcy", {"method": "supervised", "optimizer": "adam", "precision": "bfloat16"}),
        ("darcy", {"method": "pino", "labels": 0}),
        ("darcy", {"method": "pino", "labels": 8, "physics": {"balance": "relobralo"}}),
        ("darcy", {"method": "pino", "labels": 0, "model": TINY["model"] | {"walls": "soft"}}),
        ("darcy", {"method": "curriculum", "model": TINY["model"] | {"kind": "tfno"}}),
        ("thermal", {"method": "pseudo_label"}),
        ("thermal", {"method": "pino", "physics": {"grid": {"x": 33, "y": 21}}}),
        ("burgers", {"method": "pino", "labels": 0, "physics": {"residual": "plain"}}),
        ("burgers", {"method": "pino", "labels": 0}),
    ],
    ids=str,
)
def test_each_method_beats_the_mean(stores, tmp_path, problem, settings):
    store = stores[problem]
    run = trained(store, tmp_path, **{"steps": 250, "batch": 8} | settings)
    test = store.read([*store.layout.inputs, *store.layout.outputs], store.samples.ranges["test"])
    with torch.no_grad():
        error = distance(store.layout, run.model(test, store.grid), test).mean()
    assert error < distance(store.layout, mean_label(store), test).mean() / 3


@pytest.mark.parametrize("problem", ["darcy", "burgers"])
@pytest.mark.parametrize(
    "settings",
    [
        {"method": "pino", "labels": 0},
        {"method": "pino", "labels": 0, "physics": {"residual": "plain", "inputs": "dataset"}},
        {"method": "curriculum", "labels": 0},
        {"method": "pseudo_label"},
    ],
    ids=str,
)
def test_a_run_with_no_labels_reads_no_solution(stores, tmp_path, problem, settings):
    clean = trained(stores[problem], tmp_path / "a", **settings)
    blind = trained(poisoned(stores[problem], tmp_path / "nan.zarr"), tmp_path / "b", **settings)
    assert same_weights(clean, blind)
    assert blind.labels.total == 0
    assert blind.ledger.chosen_step > 0


@pytest.mark.parametrize(
    ("method", "read"), [("supervised", [*range(18), 96, 97]), ("pino", list(range(20)))]
)
def test_labels_counts_every_solution_that_is_read(stores, tmp_path, method, read):
    store, settings = stores["darcy"], {"method": method, "labels": 20}
    enough = trained(poisoned(store, tmp_path / "a.zarr", read), tmp_path, **settings)
    assert same_weights(enough, trained(store, tmp_path, **settings))
    with pytest.raises(PhysfeedError, match="not finite"):
        trained(poisoned(store, tmp_path / "b.zarr", read[:-1]), tmp_path, **settings)


def test_training_never_reads_the_test_split(stores, tmp_path):
    store = stores["darcy"]
    blind = poisoned(store, tmp_path / "nan.zarr", range(store.samples.ranges["test"].start))
    zarr.open_group(blind.path)["permeability"][-12:] = np.nan
    assert same_weights(*(trained(s, tmp_path, method="pino") for s in (store, blind)))


class Killed(Exception):
    pass


def killed_at(step):
    def progress(message, always=False):
        if message.startswith(f"step {step} "):
            raise Killed

    return progress


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "supervised"},
        {"method": "pino", "labels": 8, "physics": {"balance": "relobralo"}},
        {"method": "curriculum", "model": TINY["model"] | {"kind": "tfno"}},
        {"method": "pseudo_label", "pseudo_labels": {"accept": 10, "rounds": 2}},
        {"method": "pseudo_label", "pseudo_labels": {"solve": 3, "pool": 8, "rounds": 2}},
        {"method": "curriculum", "model": TINY["model"] | {"modes": 16}, "growth": {"every": 2}},
    ],
    ids=str,
)
def test_a_broken_run_resumes_to_the_same_weights(stores, tmp_path, monkeypatch, settings):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    whole = trained(stores["darcy"], tmp_path / "whole", **settings)
    for step in (3, 5, 8, 11):
        with pytest.raises(Killed):
            start(stores["darcy"], tmp_path / "broken", **settings).train(killed_at(step))
    resumed, messages = start(stores["darcy"], tmp_path / "broken", **settings), []
    resumed.train(lambda message, always=False: messages.append(message))
    assert messages[0] == "resuming at step 10"
    assert same_weights(whole, resumed)
    assert [c.loss for c in whole.ledger.history] == [c.loss for c in resumed.ledger.history]


def flipped(content):
    return content[:-100] + bytes([content[-100] ^ 1]) + content[-99:]


@pytest.mark.parametrize("damage", [lambda content: content[:-100], flipped])
def test_a_damaged_checkpoint_starts_the_run_over(stores, tmp_path, monkeypatch, damage):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    whole = trained(stores["darcy"], tmp_path, method="supervised")
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    again, messages = start(stores["darcy"], tmp_path, method="supervised"), []
    again.train(lambda message, always=False: messages.append(message))
    assert "is damaged" in messages[0]
    assert same_weights(whole, again)
    assert not same_weights(
        whole, trained(stores["darcy"], tmp_path / "1", method="supervised", seed=1)
    )


def test_the_checkpoint_kept_is_the_best_on_validation():
    model, figures, seen = torch.nn.Linear(1, 1), iter([3.0, 1.0, math.nan, 2.0]), []

    class Drift:
        def batch(self, step):
            return None

        def loss(self, model, batch):
            return model(torch.ones(1)).sum()

    def validate():
        seen.append(model.bias.item())
        return next(figures)

    optimizer = Soap(list(model.parameters()), {})
    loop.Loop(model, optimizer, 0.1, validate, loop.Ledger(), QUIET).run([loop.Phase(8, Drift)])
    assert model.bias.item() == seen[1] != seen[3]


def test_a_diverging_run_stops_and_says_so(stores, tmp_path):
    run = trained(stores["darcy"], tmp_path, method="supervised", lr=1e12)
    assert run.ledger.diverged
    assert all(weight.isfinite().all() for weight in run.model.parameters())


def test_without_matrices_the_optimiser_is_adam():
    ours, theirs = (torch.linspace(-1, 2, 6).requires_grad_() for _ in range(2))
    soap, adam = Soap([ours], {}), torch.optim.Adam([theirs], 0.1, (0.9, 0.95), eps=1e-12)
    for step in range(20):
        adam.zero_grad()
        (ours**4).sum().backward()
        (theirs**4).sum().backward()
        soap.step(step, 0.1)
        adam.step()
    torch.testing.assert_close(ours, theirs)


def test_soap_solves_a_badly_conditioned_fit_far_better_than_adam():
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator)).Q
    x, target = rotation * torch.logspace(0, -2, 8), torch.randn(8, 8, generator=generator)
    errors = []
    for rotate in (True, False):
        weight = torch.zeros(8, 8, requires_grad=True)
        optimizer = Soap([weight], {weight: (8, 8)} if rotate else {})
        for step in range(200):
            ((weight - target) @ x).square().sum().backward()
            optimizer.step(step, 0.1 * loop.rate_factor(step, 200))
        errors.append((weight - target).norm().item())
    assert errors[0] < errors[1] / 10


def test_an_epoch_covers_a_dataset_through_a_small_window(tmp_path, monkeypatch):
    samples = {"train": 1024, "val": 1, "test": 1}
    store = make_store(tmp_path / "data.zarr", "thermal", grid={"x": 5, "y": 5}, samples=samples)
    monkeypatch.setattr(sources, "WINDOW_BYTES", 4 * 25 * 256)
    source = sources.Shuffled(store, ["power"], 1024, store.grid, 32, seed=0)
    seen = torch.cat([source(step)["power"] for step in range(32)]).flatten(1)
    assert torch.equal(
        seen.unique(dim=0), store.read(["power"], range(1024))["power"].flatten(1).unique(dim=0)
    )
    assert len(source._held[1]["power"]) == 256
    assert torch.equal(source(5)["power"].flatten(1), seen[160:192])


@given(st.integers(3, 110), st.sampled_from(["supervised", "pino"]), st.integers(1, 3))
def test_a_label_budget_is_spent_exactly(budget, method, datasets):
    splits = Splits(train=100, val=10, test=1)
    plan = plan_labels(
        Training(method=method, labels=budget),
        [make_spec("darcy", samples=splits, seed=seed) for seed in range(datasets)],
        make_spec("darcy", samples=splits),
    )
    assert plan.total == budget
    assert max(plan.train) <= 100
    assert plan.val <= 10


@pytest.mark.parametrize("rule", ["softadapt", "relobralo"])
def test_balancing_favours_the_slower_term_and_survives_a_zero_one(rule):
    state = {}
    for step in range(30):
        factors = balance.factors(
            rule, {"fast": 0.5**step, "slow": 1.0, "zero": 0.0}, state, [step]
        )
    assert factors["slow"] > factors["fast"] > 0
    assert sum(factors.values()) == pytest.approx(3)


def test_the_slope_term_sees_ripples_that_relative_l2_does_not():
    x = torch.linspace(0, 1, 401)[None]
    target = {"u": torch.sin(math.pi * x)}
    for waves in (1, 20):
        wrong = {"u": target["u"] + 0.01 * torch.sin(waves * math.pi * x)}
        slopes = math.hypot(1, waves * math.pi) / math.hypot(1, math.pi)
        assert data_error(wrong, target) == pytest.approx(0.01, rel=1e-3)
        assert data_error(wrong, target, 2) == pytest.approx(0.01 * (1 + 2 * slopes), rel=1e-2)
