import re

import numpy as np
import pandas as pd
import pytest
from conftest import make_spec, make_store

from benchmarks.matrices import five_point
from physfeed.evaluation.conditioning import conditioning, smooth_error
from physfeed.evaluation.solver_cost import solver_cost
from physfeed.files import write_json
from physfeed.problems.running import draw
from physfeed.report.answers import about_physics, about_speed, about_winner
from physfeed.report.contents import RunEntry, arms_of
from physfeed.report.predictions import Comparison, Prediction
from physfeed.report.tables import as_latex, as_markdown


def run(folder, experiment, seed, test, curve=None, lr=0.01, labels=0, method="pino", **more):
    history = [
        {"step": s, "validation": v} for s, v in zip((75, 100), curve or (test, test), strict=True)
    ]
    path = folder / f"{experiment}-{seed}-{lr}"
    write_json(
        path / "scores.json",
        {
            "ledger": {"history": history, "diverged": False, "seconds": 10},
            "rows": [[{"rel_l2": test}]],
            "labels": labels,
            "predict_seconds": 0.001,
            **more,
        },
    )
    training = {"method": method, "steps": 100, "lr": lr}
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
    ("offsets", "margin"),
    [((-0.001, 0.001), "more than the seeds"), ((-0.01, 0.01), "a tie"), ((0,), "One seed")],
)
def test_a_winner_is_named_only_beyond_the_seeds_spread(tmp_path, offsets, margin):
    runs = [
        run(tmp_path, name, seed, error + offset)
        for name, error in (("diverged", np.nan), ("slow", 0.03), ("fast", 0.02))
        for seed, offset in enumerate(offsets)
    ]
    assert about_winner(arms_of(runs)).startswith("fast (lr=0.01) has the lowest error, 2.00%")
    assert margin in about_winner(arms_of(runs))


@pytest.mark.parametrize(
    ("error", "worth"),
    [(0.005, "at least 990 labels"), (0.02, "about 310 labels"), (0.5, "fewer than 90 labels")],
)
def test_physics_is_worth_the_labels_that_give_the_same_error(tmp_path, error, worth):
    runs = [run(tmp_path, "ours", 0, error, labels=10)]
    for labels, control in ((100, 0.04), (1000, 0.01)):
        runs.append(run(tmp_path, f"with_{labels}", 0, control, labels=labels, method="supervised"))
    assert worth in about_physics(arms_of(runs))
    assert "cannot say" in about_physics(arms_of(runs[1:]))


def test_one_failed_seed_does_not_make_a_tie(tmp_path):
    found = {"sharp": (1e-4, 1e-4, 2e-4), "erratic": (0.03, 0.04, 0.7)}
    runs = [run(tmp_path, n, s, e) for n, errors in found.items() for s, e in enumerate(errors)]
    assert about_winner(arms_of(runs)).endswith("more than the seeds' spread.")


def test_a_collapsed_diffusion_model_does_not_win(tmp_path):
    found = {"hacked": (0.01, 0.1), "sound": (0.05, 0.95), "other": (0.09, 1.0)}
    runs = [run(tmp_path, n, 0, e, samples={"diversity_a": d}) for n, (e, d) in found.items()]
    assert re.fullmatch("sound.* has the lowest .* Left out.*hacked.*", about_winner(arms_of(runs)))


def test_a_tie_is_worth_the_labels_of_its_control(tmp_path):
    runs = [run(tmp_path, "ours", seed, 0.0105 + seed / 1000) for seed in (0, 1)]
    for seed in (0, 1):
        runs.append(run(tmp_path, "all", seed, 0.01 + seed / 1000, labels=900, method="supervised"))
    assert about_physics(arms_of(runs)).endswith("a tie. It was worth about 900 labels.")


@pytest.mark.parametrize(
    ("error", "answer"),
    [
        (0.01, r"Yes, by 11×.* about 1,100 queries"),
        (0.018, "Not clearly"),
        (0.03, "No.*never pays back"),
    ],
)
def test_a_surrogate_races_the_coarsest_solver_that_is_as_accurate(tmp_path, error, answer):
    solver = [
        {"grid": "65", "rel_l2": 0, "seconds": 0.011},
        {"grid": "46", "rel_l2": 0.015, "seconds": 0.0015},
        {"grid": "33", "rel_l2": 0.02, "seconds": 0.0005},
    ]
    arms = arms_of([run(tmp_path, "ours", 0, error, labels=100)])
    assert re.match(answer, about_speed(arms, solver))


def test_the_solver_is_timed_on_ever_coarser_grids(tmp_path):
    store = make_store(tmp_path / "die.zarr", "thermal", grid={"x": 33, "y": 33})
    rows = list(solver_cost(store))
    assert [row["grid"] for row in rows[::2]] == ["33x33", "17x17", "9x9"][: len(rows[::2])]
    errors = [row["rel_l2"] for row in rows]
    assert errors[0] < 1e-6 < errors[1] < errors[2] < errors[3]


def test_names_stay_text_in_markdown_and_latex():
    table = pd.DataFrame([{"Experiment": r"a_b|c <i> $x$ \input", "Error": "1% ± 2"}])
    assert r"a\_b\|c \<i\> \$x\$ \\input" in as_markdown(table)
    assert r"a\_b|c $<$i$>$ \$x\$ \textbackslash input & 1\% $\pm$ 2" in as_latex(table)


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
