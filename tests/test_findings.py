import numpy as np
import pytest
from conftest import make_spec

from benchmarks.matrices import five_point
from physfeed.evaluation.analyses import conditioning, smooth_error
from physfeed.files import write_json
from physfeed.problems.running import draw
from physfeed.report.answers import about_winner
from physfeed.report.contents import RunEntry
from physfeed.report.predictions import Comparison, Prediction


def run(folder, experiment, seed, test, curve=None, lr=0.01):
    history = [
        {"step": s, "validation": v} for s, v in zip((75, 100), curve or (test, test), strict=True)
    ]
    path = folder / f"{experiment}-{seed}-{lr}"
    write_json(
        path / "scores.json",
        {"ledger": {"history": history, "diverged": False}, "rows": [[{"rel_l2": test}]]},
    )
    training = {"method": "pino", "steps": 100, "lr": lr}
    return RunEntry(
        experiment=experiment,
        sweep={"lr": lr},
        seed=seed,
        training=training,
        tests=["a"],
        scores=path,
    )


CLAIM = Comparison(of={"experiment": "ours"}, over={"experiment": "control"}, at_most=1.1)


@pytest.mark.parametrize(
    ("ours", "curve", "outcome"),
    [
        ((0.9, 1.0), None, "held"),
        ((1.5, 1.6), None, "refuted"),
        ((0.9, 1.6), None, "inconclusive"),
        ((0.9,), None, "inconclusive"),
        ((1.5, 1.6), (3.0, 1.5), "inconclusive"),
    ],
)
def test_a_prediction_needs_every_seed_and_a_settled_trend(tmp_path, ours, curve, outcome):
    runs = [run(tmp_path, "ours", seed, error, curve) for seed, error in enumerate(ours)]
    runs += [run(tmp_path, "control", seed, 1.0) for seed in (0, 1)]
    assert Prediction(says="", ratios=[CLAIM]).judge(runs)[0] == outcome


def test_the_variant_compared_is_chosen_on_validation_and_not_on_test(tmp_path):
    runs = [run(tmp_path, "control", seed, 1.0) for seed in (0, 1)]
    runs += [run(tmp_path, "ours", seed, 2.0, (0.1, 0.1), lr=1.0) for seed in (0, 1)]
    runs += [run(tmp_path, "ours", seed, 0.5, (0.2, 0.2), lr=2.0) for seed in (0, 1)]
    assert (CLAIM.judge(runs).outcome, CLAIM.judge(runs).low) == ("refuted", 2)


@pytest.mark.parametrize(("edge", "outcome"), [(16, "held"), (1, "refuted"), (64, "inconclusive")])
def test_stable_rates_must_be_bracketed(tmp_path, edge, outcome):
    runs = [
        run(tmp_path, name, seed, 0.1 if lr <= most else 0.9, lr=lr)
        for name, most in (("ours", edge), ("control", 1))
        for seed in (0, 1)
        for lr in (1.0, 4.0, 16.0, 64.0)
    ]
    claim = CLAIM.model_copy(update={"figure": "stable_lr", "at_least": 8, "at_most": 32})
    assert claim.judge(runs).outcome == outcome


@pytest.mark.parametrize(
    ("spread", "margin"), [(0.001, "more than the seeds"), (0.01, "a tie"), (np.nan, "One seed")]
)
def test_a_winner_is_named_only_beyond_the_seeds_spread(spread, margin):
    rows = [
        {"dataset": "a", "test_dataset": test, "title": title, "rel_l2": (error, spread)}
        for test, title, error in (("a", "slow", 0.03), ("a", "fast", 0.02), ("b", "slow", 0.001))
    ]
    assert about_winner("a", rows).startswith("On a, fast has the lowest error, 2%")
    assert margin in about_winner("a", rows)


def test_lanczos_gives_the_laplacians_known_condition_number():
    row = conditioning(make_spec("thermal"), 64)
    assert [row["cond(A)"], row["cond(L), closed form"]] == pytest.approx([1711.7] * 2, rel=1e-4)
    assert row["cond of the loss ‖Pr‖²"] == pytest.approx(1)


def test_lanczos_agrees_with_dense_eigenvalues_on_darcy():
    spec = make_spec("darcy")
    a = draw(spec.pde, spec.stored_grid, [spec.name_of(0)])["permeability"][0].numpy()
    matrix = five_point(a).toarray()
    preconditioned = np.linalg.solve(five_point(np.ones_like(a)).toarray(), matrix)
    eigenvalues = np.linalg.eigvals(preconditioned).real
    wanted = [
        np.linalg.cond(matrix),
        np.linalg.cond(preconditioned) ** 2,
        eigenvalues.max() / eigenvalues.min(),
    ]
    found = list(conditioning(spec, 15).values())
    assert [found[3], found[5], found[6]] == pytest.approx(wanted, rel=1e-3)


def test_a_smooth_error_hides_from_the_residual_but_not_from_the_estimate(stores):
    smooth, rough = smooth_error(stores["thermal"])
    assert smooth["residual"] == pytest.approx(rough["residual"], rel=0.05)
    assert smooth["crmse"] > 100 * rough["crmse"]
    assert smooth["error_estimate"] == pytest.approx(smooth["rel_l2"], rel=1e-3)
