"""A project of a user's own, with their equation and their files."""

import contextlib
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import QUIET, ROOT, make_store, shared_file
from running import edited, snakemake, stale
from typer.testing import CliRunner

import physfeed
from physfeed.cli import app
from physfeed.data.sources.job import Job
from physfeed.data.sources.opened import Request
from physfeed.data.store import Store
from physfeed.evaluation.baselines import mean_label
from physfeed.feedback.estimate import distance
from physfeed.files import content_digest
from physfeed.gates.config import GateSettings
from physfeed.gates.job import judge
from physfeed.training.config import Training
from physfeed.training.run import Run
from physfeed.training.schedule import stages_of

pytestmark = pytest.mark.xdist_group("own project")

STUDY = """\
name: mine
datasets:
  rod: {problem: "problems/rod.py:Rod", samples: {train: 16, val: 4, test: 4}}
  lab:
    source: {path: lab.npz, drop: [5]}
    gates: {waive: [duplicates]}
experiments:
  rod: {dataset: rod, method: pseudo_label, steps: 200, model: {width: 8, layers: 2}}
  lab: {dataset: lab, method: supervised, labels: 8, steps: 4, model: {width: 4}}
"""
ROD = {f"{verb} rod" for verb in ("generate", "store", "gate", "train", "evaluate")}
ROD |= {"time the solver of rod"}
LAB = {f"{verb} lab" for verb in ("import", "store", "gate", "train", "evaluate")}


def physfeed_in(folder, *arguments):
    with contextlib.chdir(folder):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return result.exit_code, result.output


def save_lab(folder, seed):
    x = np.random.default_rng(seed).random((30, 12))
    x[1], x[5] = x[0], np.nan
    np.savez(folder / "lab.npz", x=x, y=x.cumsum(axis=1))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    assert physfeed_in(folder, "init", ".")[0] == physfeed_in(folder, "new-problem", "rod")[0] == 0
    problem = folder / "problems/rod.py"
    assert len(problem.read_text(encoding="utf-8").splitlines()) < 80
    (folder / "problems/materials.py").write_text("STEEL = 0.05\n")
    text = problem.read_text(encoding="utf-8").replace("= 0.05", "= materials.STEEL")
    problem.write_text(text.replace("import math\n", "import math\nimport materials\n"), "utf-8")
    save_lab(folder, 0)
    (folder / "config/config.yaml").write_text(STUDY)
    code, output = snakemake(folder, "report")
    assert code == 0, output
    return folder


def test_a_new_problem_learns_with_no_labels_and_estimates_its_error(project):
    row = pd.read_csv(project / "reports/mine/metrics.csv").iloc[0]
    assert (row.labels, row.estimate_within_20) == (0, 1)
    assert row.rel_l2 < row.mean_baseline / 3
    surrogate = physfeed.load(
        project / "results/runs/rod", problem=f"{project}/problems/rod.py:Rod"
    )
    found = surrogate.predict(xr.open_zarr(project / "results/datasets/rod.zarr").tail(sample=4))
    assert float(found.error_estimate.mean()) == pytest.approx(row.rel_l2, rel=0.05)


def test_the_report_shows_what_was_waived_dropped_and_not_judged(project):
    gates = (
        pd.read_csv(project / "reports/mine/gates.csv").query("dataset == 'lab'").set_index("check")
    )
    assert gates.status[["finite", "duplicates", "label_error"]].tolist() == [
        "passed",
        "waived",
        "not judged",
    ]
    assert gates.passed.isna()["label_error"]
    page = (project / "reports/mine/index.html").read_text(encoding="utf-8")
    assert "lab failed duplicates, and the study waives that" in page
    assert "drops 1 of the samples" in page


def test_a_local_import_or_a_changed_file_reruns_only_what_uses_it(project):
    with edited(project / "problems/materials.py", "\n", "\nCOPPER = 0.2\n"):
        assert stale(project) == ROD | {"report mine"}
    save_lab(project, 1)
    assert stale(project) == LAB | {"report mine"}
    save_lab(project, 0)
    assert stale(project) == set()


def test_status_says_why_and_clean_spares_what_is_used(project):
    with edited(project / "config/config.yaml", "steps: 4,", "steps: 5,"):
        output = physfeed_in(project, "status")[1]
    assert "fresh   train rod, seed 0\n" in output
    assert "stale   train lab, seed 0: its settings changed" in output
    assert "stale   evaluate lab, seed 0: follows 'train lab, seed 0'" in output

    runs = project / "results/_store/runs"
    old, notes = shutil.copytree(next(runs.iterdir()), runs / ("0" * 16)), runs / "notes.txt"
    notes.touch()
    assert "1 unused outputs" in physfeed_in(project, "clean")[1]
    assert old.exists()
    physfeed_in(project, "clean", "--yes")
    assert (old.exists(), notes.exists()) == (False, True)
    assert "stale" not in physfeed_in(project, "status")[1]


def test_nothing_of_the_users_is_overwritten(project):
    for command in (["init", "."], ["new-problem", "rod"], ["new-problem", "../up"]):
        assert physfeed_in(project, *command)[0] == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def equations", "def equation_terms", "lacks equations"),
        ("    order = 2", "    pass", "lacks order"),
        (', "x+": pf.Value(0.0)', "", r"'u' has no condition on x\+"),
        ('return {"u": u}', 'return {"u": u[:, 1:]}', r"solve\(\) returned, 'u' has shape"),
        ('return {"u": u}', "return u", r"solve\(\) must return a dict with the key 'u'"),
        (
            "1 + pf.smooth_field(rng, grid)",
            "rng.random(7)",
            r"sample\(\) returned, 'source' has shape",
        ),
        ("self.decay * u,", "self.decay * u[:, 1:],", "'decay' has shape"),
        ("self.decay * u,", "self.decay * np.asarray(u),", "cannot be differentiated"),
        ("import math", "import math math", "fails to import"),
    ],
)
def test_a_mistake_in_a_problem_is_named(tmp_path, old, new, message):
    text = (ROOT / "physfeed/problems/template.py").read_text(encoding="utf-8")
    assert old in text
    (tmp_path / "mine.py").write_text(text.replace(old, new), "utf-8")
    with pytest.raises(physfeed.PhysfeedError, match=message):
        judge(
            make_store(tmp_path / "a.zarr", f"{tmp_path}/mine.py:Template"), GateSettings(), QUIET
        )


@pytest.mark.parametrize("method", ["supervised", "pseudo_label"])
def test_training_on_the_public_burgers_file(tmp_path, method):
    file = shared_file("neuraloperator/burgers_test_16.pt")
    request = Request(source={"path": file}, problem="burgers", parameters={"duration": 0.96})
    Job(request=request, digest=content_digest(file)).run(tmp_path / "a.zarr", QUIET)
    store = Store(tmp_path / "a.zarr")
    training = Training(method=method, steps=200, batch=8, model={"width": 12, "layers": 2})
    run = Run(
        training, 0, store.path, [store.path] * len(stages_of(training, store.spec)), tmp_path
    )
    run.train(QUIET)
    test = store.read(["u0", "u"], store.samples.ranges["test"])
    error = distance(store.layout, run.model(test, store.grid), test).mean()
    assert error < distance(store.layout, mean_label(store), test).mean() / 20


def test_a_study_with_no_experiments_reports_its_gates(tmp_path):
    assert physfeed_in(tmp_path, "init", ".")[0] == 0
    (tmp_path / "config/config.yaml").write_text("name: bare\ndatasets: {die: {problem: thermal}}")
    code, output = snakemake(tmp_path, "report")
    assert code == 0, output
    assert pd.read_csv(tmp_path / "reports/bare/gates.csv").passed.all()
    assert pd.read_csv(tmp_path / "reports/bare/metrics.csv").empty
