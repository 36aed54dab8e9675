import pytest
import torch
from conftest import QUIET, make_store
from test_config import plan
from test_training import TINY, Killed, killed_at

from physfeed import PhysfeedError
from physfeed.models.saved import load_model
from physfeed.training import loop
from physfeed.training.config import Training
from physfeed.training.job import Job
from physfeed.training.run import Run

SUPERVISED = TINY | {"method": "supervised"}


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    path = tmp_path_factory.mktemp("plate") / "plate.zarr"
    return make_store(path, "thermoelastic", grid={"x": 17, "y": 17})


@pytest.fixture(scope="module")
def pretrained(stores, plate, tmp_path_factory):
    path, die = tmp_path_factory.mktemp("run") / "model", stores["thermal"].path
    training = SUPERVISED | {"mix": ["plate"]}
    Job(training=training, seed=0, target=die, staged=[die], mixed=[plate.path]).run(path, QUIET)
    return path


def started(store, source, work, **settings):
    return Run(Training(**SUPERVISED | settings), 1, store.path, [store.path], work, source)


def test_a_mixed_problem_trains_the_shared_layers_and_counts_as_labels(
    stores, plate, pretrained, tmp_path
):
    other = make_store(tmp_path / "b.zarr", "thermoelastic", grid=plate.spec.grid, seed=1)
    die, training = stores["thermal"].path, Training(**SUPERVISED, mix=["plate"])
    run = Run(training, 0, die, [die], tmp_path, mixed=[other.path])
    run.train(QUIET)
    model, description = load_model(pretrained)
    assert not model.core.fno_blocks.convs[0].weight.equal(
        run.model.core.fno_blocks.convs[0].weight
    )
    assert description["labels"] == 96 + 12 + 24


def test_a_broken_mixed_run_resumes_to_the_same_weights(
    stores, plate, pretrained, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    die, training = stores["thermal"].path, SUPERVISED | {"mix": ["plate"]}
    job = Job(training=training, seed=0, target=die, staged=[die], mixed=[plate.path])
    with pytest.raises(Killed):
        job.run(tmp_path / "model", killed_at(7))
    job.run(tmp_path / "model", QUIET)
    whole, resumed = (load_model(path)[0] for path in (pretrained, tmp_path / "model"))
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))


def test_on_the_same_problem_a_run_starts_as_its_source_ended(stores, pretrained, tmp_path):
    store = stores["thermal"]
    run = started(store, pretrained, tmp_path, lr=1e-12, labels=1)
    run.train(QUIET)
    inputs = store.read(["power"], range(2))
    torch.testing.assert_close(
        run.model(inputs, store.grid), load_model(pretrained)[0](inputs, store.grid)
    )


def test_on_another_problem_the_layers_carry_over_and_the_scales_do_not(
    stores, plate, pretrained, tmp_path
):
    source = load_model(pretrained)[0]
    for store in (stores["darcy"], plate):
        run = started(store, pretrained, tmp_path, lr=1e-12)
        run.train(QUIET)
        torch.testing.assert_close(
            run.model.core.fno_blocks.state_dict(), source.core.fno_blocks.state_dict()
        )
        assert run.ledger.history[-1].validation < 2


STUDY = """\
name: demo
datasets:
  rock: {{problem: darcy}}
  wave: {{problem: burgers}}
experiments:
  second: {{method: pino, seeds: [0, 1], {second}}}
  first: {{dataset: rock, method: pino, model: {{width: 8}}, {first}}}
"""


def planned(tmp_path, second="dataset: rock, init_from: first", first="seeds: [0, 1]"):
    tasks = plan(tmp_path, text=STUDY.format(first=first, second=second)).tasks["fit"].values()
    return {task.label.removeprefix("train "): task for task in tasks}


def test_init_from_is_an_edge_to_the_run_of_the_same_seed(tmp_path):
    fits = planned(tmp_path)
    for seed in (0, 1):
        assert fits[f"second, seed {seed}"].needs[0] is fits[f"first, seed {seed}"]
    assert fits["second, seed 0"].job.training.model.width == 8
    changed = planned(tmp_path, first="seeds: [0, 1], steps: 7")
    assert changed["second, seed 0"].key != fits["second, seed 0"].key


def test_one_run_of_a_sweep_can_start_many(tmp_path):
    second = "dataset: rock, init_from: {experiment: first, labels: 5}"
    fits = planned(tmp_path, second, "sweep: {labels: [0, 5]}")
    assert fits["second, seed 1"].needs[0] is fits["first, labels=5, seed 0"]


@pytest.mark.parametrize(
    ("second", "first", "message"),
    [
        ("dataset: rock, init_from: frist", "", "init_from: .* Did you mean 'first'"),
        ("dataset: rock, init_from: first", "init_from: second", "start from one another"),
        ("dataset: rock, sweep: {init_from: [second]}", "", "start from itself"),
        ("dataset: rock, init_from: first", "sweep: {labels: [0, 5]}", "2 runs match"),
        ("dataset: rock, init_from: first", "seeds: [0, 2]", "0 runs match for seed 1"),
        ("dataset: rock, init_from: first, model: {width: 9}", "", "width is 9 here and 8 there"),
        ("dataset: rock, mix: [wave]", "", "'mix' needs method 'supervised'"),
    ],
)
def test_a_bad_start_is_refused_at_once(tmp_path, second, first, message):
    with pytest.raises(PhysfeedError, match=message):
        planned(tmp_path, second, first)
