from pathlib import Path

import pytest
from conftest import ROOT

from physfeed.errors import PhysfeedError
from physfeed.study.reference import reference
from physfeed.study.workflow import plan_study

STUDY = """\
name: demo
datasets:
  rock: {{problem: darcy, {dataset}}}
experiments:
  first: {{dataset: rock, {experiment}}}
"""


def plan(tmp_path, dataset="", experiment="method: pino", text=None, encoding="utf-8"):
    path = tmp_path / "study.yaml"
    path.write_text(text or STUDY.format(dataset=dataset, experiment=experiment), encoding)
    return plan_study([path], {})


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ("gird: {x: 9}", r"datasets.rock.gird: unknown key. Did you mean 'grid'\?"),
        ("parameters: {hihg: 9}", r"rock.parameters.hihg: unknown key. Did you mean 'high'\?"),
        ("parameters: {low: -1}", r"rock.parameters.low: should be greater than 0 \(got -1\)"),
        ("parameters: {low: .nan}", r"rock.parameters.low: should be a finite number"),
        ("parameters: {low: 20}", r"rock.parameters: low \(20\) must be below high"),
        ("grid: {t: 9}", r"rock.grid: there is no axis 't'"),
        ("grid: {x: 1}", r"rock.grid.x: should be greater than or equal to 3"),
        ("grid: 65", r"rock.grid: should be a mapping"),
        ("grid: {x: 100000, y: 100000}", r"datasets.rock: .* the limit is"),
        ("solve_grid: {x: 128}", r"datasets.rock: .* These fit: 65, 129"),
        ("samples: {train: many}", r"rock.samples.train: should be a valid integer"),
        ("samples: {val: 0}", r"experiments.first: .* one sample in each split"),
        ("seed: true", r"rock.seed: should be a number"),
        ("seed: 1, seed: 2", r"line 3: found duplicate key"),
    ],
)
def test_a_bad_dataset_is_named_with_its_place(tmp_path, dataset, message):
    with pytest.raises(PhysfeedError, match=message):
        plan(tmp_path, dataset=dataset)


@pytest.mark.parametrize(
    ("experiment", "message"),
    [
        ("", r"experiments.first.method: is required"),
        ("method: pinno", r"first.method: unknown value 'pinno'. Did you mean 'pino'\?"),
        ("method: pino, model: {widht: 8}", r"first.model.widht: .* Did you mean 'width'\?"),
        ("method: pino, model: {modes: {x: 8}}", r"first: modes must name each"),
        ("method: pino, model: {modes: 0}", r"first.model.modes: should be greater"),
        ("method: pino, steps: 1.5", r"first.steps: should be a valid integer"),
        ("method: pino, labels: 5000", r"first: labels is 5000, but there are only 1000"),
        ("method: pino, seeds: [1, 1]", r"first.seeds: a seed is listed twice"),
        ("method: pino, sweep: {lables: [1]}", r"first.*lables: .* Did you mean 'labels'\?"),
        ("method: pino, sweep: {lr: 0.1}", r"first.sweep: 'lr' needs a list"),
        ("method: pino, sweep: {dataset: [rok]}", r"first.dataset: .* Did you mean 'rock'\?"),
        ("method: supervised, labels: 0", r"first: labels: 0 leaves 'supervised' nothing"),
        ("method: supervised, stages: [{}]", r"first: 'stages' needs method 'curriculum'"),
        ("method: curriculum, stages: [{grid: {x: 30}}]", r"stage 1's grid 30x65 is not"),
        ("method: curriculum, stages: [{}, {modes: 4}]", r"stage 2's modes may only grow"),
        ("method: curriculum, stages: [{parameters: {nu: 1}}]", r"first.stages.0.*nu: unknown key"),
        ("method: curriculum, stages: [{outputs: [presure]}]", "Did you mean 'pressure'"),
        ("method: curriculum, stages: [{labels: 9}, {}]", "must give the same labels"),
        ("method: curriculum, ramp: {parameter: hihg, start: 4}", "Did you mean 'high'"),
        ("method: curriculum, ramp: {parameter: high, start: 1}", r"must be below high"),
        ("method: curriculum, growth: {}, stages: [{}]", "each set the stages"),
        ("method: pino, model: {kind: pinn}", "a single-instance problem"),
        ("method: pino, model: {kind: deeponet, modes: 8}", "`modes` has no effect"),
        ("method: pino, physics: {residual: autodiff}", "needs kind 'pinn' or 'deeponet'"),
        ("method: pino, optimizer: lbfgs", "needs kind 'pinn'"),
        ("method: pseudo_label, pseudo_labels: {solve: 9, pool: 8}", "the pool has 8"),
    ],
)
def test_a_bad_experiment_is_named_with_its_place(tmp_path, experiment, message):
    with pytest.raises(PhysfeedError, match=message):
        plan(tmp_path, experiment=experiment)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("datasets: {}", "name: is required"),
        ("name: ../up", "name: a name starts with"),
        ("name: runs", "is the link"),
        ("name: a\ndatasets: {'=1+1': {problem: darcy}}", r"datasets.=1\+1: a name starts with"),
        ("name: a\ndatasets: {b: {problem: darcey}}", r"b.problem: .* Did you mean 'darcy'\?"),
        ("name: a\ndatasets: {b: {problem: 'no.py:A'}}", "b.problem: there is no file 'no.py'"),
        ("- name", "should be a mapping"),
    ],
)
def test_a_bad_study_gets_one_message(tmp_path, text, message):
    with pytest.raises(PhysfeedError, match=message):
        plan(tmp_path, text=text)


def keys(plan):
    return {stage: set(tasks) for stage, tasks in plan.tasks.items()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_way_a_study_is_typed_changes_no_key(tmp_path, encoding):
    typed = (
        "# größer\r\nexperiments:\r\n"
        "  first: {lr: 1e-2, steps: 1e3, method: pino, dataset: rock}\r\n"
        "datasets:\r\n  rock:\r\n    parameters:\r\n"
        "    grid: {y: 65, x: 65}\r\n    problem: darcy\r\n"
        "name: demo\r\n"
    )
    assert keys(plan(tmp_path, text=typed, encoding=encoding)) == keys(plan(tmp_path))


@pytest.mark.parametrize(
    ("change", "stale"),
    [
        ({"experiment": "method: pino, lr: 0.1"}, {"fit", "score", "page"}),
        ({"experiment": "method: pino, threads: 2"}, set()),
        ({"dataset": "gates: {label_error: 0.5}"}, {"gate", "page"}),
        ({"dataset": "shard_samples: 1"}, set()),
        ({"dataset": "seed: 1"}, {"merge", "gate", "fit", "score", "analyse", "page"}),
    ],
)
def test_a_setting_makes_only_what_follows_it_stale(tmp_path, change, stale):
    before, after = keys(plan(tmp_path)), keys(plan(tmp_path, **change))
    assert {stage for stage in before if before[stage] != after[stage]} - {
        "link",
        "generate",
    } == stale


def test_a_sweep_runs_every_mix_for_every_seed(tmp_path):
    sweep = "method: pino, seeds: [0, 1], sweep: {labels: [0, 50], model: {width: [4, 8, 16]}}"
    jobs = [task.job for task in plan(tmp_path, experiment=sweep).tasks["fit"].values()]
    assert len({(job.seed, job.training.labels, job.training.model.width) for job in jobs}) == 12


@pytest.mark.parametrize(
    "path", sorted((ROOT / "config").rglob("*.yaml")), ids=lambda path: path.stem
)
def test_each_shipped_study_is_valid(path):
    assert plan_study([Path(path)], {}).tasks["fit"]


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text(encoding="utf-8") == reference(), "run: make docs"
