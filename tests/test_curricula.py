import pytest
import torch
from conftest import QUIET, make_spec, make_store
from test_training import TINY, poisoned, same_weights, start, trained

from physfeed.errors import PhysfeedError
from physfeed.evaluation import job as scoring
from physfeed.evaluation.mode_cost import mode_cost
from physfeed.files import read_json
from physfeed.numerics.batches import relative_l2
from physfeed.problems.builtin.darcy import Darcy
from physfeed.training import job as fitting
from physfeed.training.config import Training
from physfeed.training.run import Run
from physfeed.training.schedule import stages_of

GROWING = {"method": "curriculum", "model": TINY["model"] | {"modes": 16}, "steps": 40}


def test_a_ramp_ends_on_the_datasets_own_value():
    ramp = {"parameter": "viscosity", "start": 0.08, "stages": 3, "geometric": True}
    stages = stages_of(Training(method="curriculum", ramp=ramp), make_spec("burgers"))
    assert [stage.parameters.get("viscosity") for stage in stages] == [0.08, 0.04, 0.02, None]


@pytest.mark.parametrize(("until", "starts"), [(1e9, [0, 3, 6]), (1e-9, [0, 5, 10])])
def test_a_stage_ends_on_a_low_loss_or_else_on_its_share(stores, tmp_path, until, starts):
    ramp = {"parameter": "high", "start": 4, "stages": 2, "until": until}
    run = trained(stores["darcy"], tmp_path, method="curriculum", labels=0, steps=20, ramp=ramp)
    assert (run.ledger.stage_starts, run.ledger.step) == (starts, 20)
    assert run._enter(0).batch(0)[0]["permeability"].max() == 4


def test_the_grid_grows_with_the_modes():
    training = Training(method="curriculum", model={"modes": 20}, growth={"start": 8})
    stages = stages_of(training, make_spec("darcy", grid={"x": 129, "y": 129}))
    sizes = [(stage.modes["x"], stage.grid["x"]) for stage in stages[:-1]]
    assert sizes == [(8, 17), (12, 33), (16, 33), (20, 65)]
    assert not stages[-1].grid


@pytest.mark.parametrize(("energy", "modes"), [(0.999, 16), (1e-6, 8)])
def test_the_weights_decide_whether_modes_grow(stores, tmp_path, energy, modes):
    run = trained(stores["darcy"], tmp_path, **GROWING, growth={"every": 5, "energy": energy})
    assert run.ledger.modes == {"x": modes, "y": modes}
    for conv in run.model.core.fno_blocks.convs:
        assert (conv.energy((8, 8)) < conv.energy((16, 16)) * (1 - 1e-5)) == (modes == 16)


def test_growing_leaves_the_output_as_it_is(stores, tmp_path):
    store = stores["darcy"]
    run = trained(store, tmp_path, **GROWING, growth={"energy": 1e-6})
    inputs = store.read(["permeability"], range(2))
    before = run.model(inputs, store.grid)
    run.model.limit_modes(16)
    torch.testing.assert_close(run.model(inputs, store.grid), before)


def test_modes_cost_parameters_and_hardly_any_activations():
    spec = make_spec("darcy", grid={"x": 65, "y": 65})
    few, many = mode_cost(spec, 8), mode_cost(spec, 16)
    assert many["parameters"] - few["parameters"] == 4 * 2 * 32**2 * (16 * 9 - 8 * 5)
    assert 1 < many["activations, MB"] / few["activations, MB"] < 1.1


def test_a_stage_reads_only_its_own_labels_and_fields(tmp_path):
    grid = {"x": 9, "y": 9}
    plate = make_store(tmp_path / "plate.zarr", "thermoelastic", grid=grid)
    apart = make_store(
        tmp_path / "apart.zarr", "thermoelastic", grid=grid, parameters={"coupling": 0}
    )
    stages = [{"dataset": "apart", "outputs": ["temperature"]}, {"labels": 10}]
    training, runs = Training(**TINY, method="curriculum", stages=stages), []
    for store in (plate, poisoned(plate, tmp_path / "blind.zarr", [*range(9), 24])):
        runs.append(Run(training, 0, store.path, [apart.path, store.path], tmp_path))
        runs[-1].train(QUIET)
    assert same_weights(*runs)
    assert runs[0].labels_read == 24 + 10
    heat = runs[0]._enter(0)
    batch = heat.batch(0)
    batch[0]["u_x"] = batch[0]["u_x"] * torch.nan
    assert heat.loss(runs[0].model, batch).isfinite()


def rounds_of(store, folder, **settings):
    training = Training(
        **TINY, method="pseudo_label", pseudo_labels={"rounds": 1, "pool": 24} | settings
    )
    fitting.Job(training=training, seed=0, target=store.path, staged=[store.path] * 2).run(
        folder / "run", QUIET
    )
    scoring.Job(model=folder / "run", tests=[store.path]).run(folder / "scores", QUIET)
    return read_json(folder / "scores/scores.json")["rounds"]


def test_corrected_pseudo_labels_are_far_closer_to_the_truth(stores, tmp_path):
    (raw,) = rounds_of(stores["darcy"], tmp_path, correct=False)
    (repaired,) = rounds_of(stores["darcy"], tmp_path, accept=10)
    (strict,) = rounds_of(stores["darcy"], tmp_path, accept=1e-6)
    assert [row["accepted"] for row in (raw, repaired, strict)] == [24, 24, 0]
    assert 0 < repaired["true_error"] < raw["true_error"] / 5


def test_the_data_engine_solves_the_inputs_that_the_model_is_worst_on(stores, tmp_path):
    store, errors = stores["darcy"], {}
    for choose in ("worst", "random"):
        settings = {"rounds": 1, "pool": 64, "solve": 4, "choose": choose}
        run = start(store, tmp_path / choose, method="pseudo_label", pseudo_labels=settings)
        run._calibrate()
        run.labeller.labelled(0)
        pool, count = run.labeller.labelled(1)
        new = pool.read(["permeability", "pressure"], range(4, count))
        solved = Darcy().solve({"permeability": new["permeability"].double()}, store.grid)
        assert relative_l2(new["pressure"], solved["pressure"]).max() < 1e-6
        errors[choose] = relative_l2(run.model(new, store.grid)["pressure"], new["pressure"])
        assert run.labels_read == count == 8
    assert errors["worst"].min() > errors["random"].mean()


def test_the_data_engine_trains_on_no_label_that_fails_its_equations(stores, tmp_path, monkeypatch):
    right = Darcy.solve
    monkeypatch.setattr(
        Darcy, "solve", lambda *given: {"pressure": 1.1 * right(*given)["pressure"]}
    )
    with pytest.raises(PhysfeedError, match="fails 'equations'"):
        trained(stores["darcy"], tmp_path, method="pseudo_label", pseudo_labels={"solve": 2})
