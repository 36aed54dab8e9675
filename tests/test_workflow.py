"""The pipeline as users run it, in a copy of the checkout whose path has a space."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import ROOT
from running import edited, snakemake, stale
from typer.testing import CliRunner

import physfeed
from physfeed.cli import app

pytestmark = pytest.mark.xdist_group("workflow")

STUDY = """\
name: tiny
description: <script>alert(1)</script>
datasets:
  die:
    problem: thermal
    grid: {x: 17, y: 17}
    samples: {train: 300, val: 4, test: 6}
    shard_samples: 1
    test_grids: [{x: 33, y: 32}]
  wave:
    problem: burgers
    grid: {t: 17, x: 48}
    samples: {train: 12, val: 2, test: 3}
experiments:
  heat:
    dataset: die
    method: pino
    model: {width: 8, modes: 8, layers: 2}
    steps: 60
    sweep: {labels: [0, 10]}
  flow:
    dataset: wave
    method: curriculum
    model: {width: 4, modes: 8, layers: 1}
    steps: 6
    seeds: [0, 1]
"""
HEAT = {"train heat", "evaluate heat"}
FLOW = {"train flow", "evaluate flow"}
WAVE = {"generate wave", "store wave", "gate wave", "time the solver of wave"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout") / "my project"
    assert CliRunner().invoke(app, ["init", str(folder)]).exit_code == 0
    shutil.copytree(ROOT / "physfeed", folder / "physfeed")
    (folder / "config/config.yaml").write_text(STUDY)
    code, output = snakemake(folder, "report")
    assert code == 0, output
    assert "step 60 of 60" in output
    return folder


def test_the_tables_have_a_row_for_each_run_grid_and_check(project):
    metrics = pd.read_csv(project / "reports/tiny/metrics.csv")
    assert metrics[["experiment", "seed", "labels", "grid"]].values.tolist() == [
        *(["heat", 0, labels, grid] for labels in (0, 10) for grid in ("17x17", "33x32")),
        *(["flow", seed, 14, "17x48"] for seed in (0, 1)),
    ]
    figures = ["rel_l2", "rmse", "nrmse", "max_error", "crmse", "brmse_inner", "frmse_low"]
    figures += ["residual", "label_error", "train_seconds", "mean_baseline"]
    assert (metrics[figures] > 0).all(axis=None)
    gates = pd.read_csv(project / "reports/tiny/gates.csv")
    assert set(gates.dataset) == {"die", "die@33x32", "wave"}
    assert gates.passed.all()


def test_the_page_is_offline_and_keeps_text_as_text(project):
    page = (project / "reports/tiny/index.html").read_text(encoding="utf-8")
    assert len(re.findall('<img src="data:image/png', page)) == 8
    assert "http" not in re.sub('base64,[^"]*', "", page)
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert re.search(r"\d% ± \d", page)


@pytest.mark.parametrize(
    ("run", "choice", "name", "row"),
    [("heat", {"labels": 10}, "die", 2), ("flow", {"seed": 1}, "wave", 5)],
)
def test_a_loaded_run_reproduces_its_row(project, run, choice, name, row):
    dataset = xr.open_zarr(project / f"results/datasets/{name}.zarr")
    test = dataset.isel(sample=np.flatnonzero(dataset.split == "test"))
    predicted = physfeed.load(project / "results/runs" / run, **choice).predict(test)
    wanted = pd.read_csv(project / "reports/tiny/metrics.csv").iloc[row]
    scored = (
        d[wanted.field].isel(t=slice(1, None), missing_dims="ignore") for d in (predicted, test)
    )
    found = physfeed.metrics(*scored)
    assert found == pytest.approx(wanted[list(found)].to_dict(), rel=1e-4, nan_ok=True)
    assert float(predicted.error_estimate.mean()) == pytest.approx(wanted.rel_l2, rel=0.1)
    assert predicted.attrs["label_error"] == pytest.approx(wanted.label_error)


def test_loading_lists_the_choices(project):
    with pytest.raises(physfeed.PhysfeedError, match=r"(?s)2 runs match.*labels=0.*labels=10"):
        physfeed.load(project / "results/runs/heat")
    with pytest.raises(physfeed.PhysfeedError, match="Did you mean 'heat'"):
        physfeed.load(project / "results/runs/haet")


@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_the_predict_command_writes_a_new_file(project, tmp_path, suffix):
    output = tmp_path / f"out.{suffix}"
    command = [
        "predict",
        project / "results/runs/heat",
        project / "results/datasets/die.zarr",
        output,
    ]
    command = [*map(str, command), "--set", "labels=0", "--split", "test", "--tolerance", "1e-5"]
    assert CliRunner().invoke(app, command).exit_code == 0
    truth = xr.open_zarr(project / "results/datasets/die.zarr").temperature[-6:]
    assert physfeed.metrics(xr.load_dataset(output).temperature, truth)["rel_l2"] < 1e-5
    again = CliRunner().invoke(app, command)
    assert (again.exit_code, "exists already" in again.output) == (2, True)


def test_comments_touched_files_and_lost_records_rerun_nothing(project):
    shutil.rmtree(project / ".snakemake")
    for path in sorted(project.rglob("*"), reverse=True):
        path.touch()
    with (
        edited(project / "config/config.yaml", "{x: 17, y: 17}", "{y: 17, x: 17}  # square"),
        edited(project / "physfeed/problems/builtin/burgers.py", '"""Viscous', '# why\n"""Sticky'),
        edited(project / "physfeed/training/config.py", "The network.", "A network."),
    ):
        code, output = snakemake(project, "report", "--cores", "1")
    assert code == 0
    assert "Nothing to be done" in output


@pytest.mark.parametrize(
    ("file", "old", "new", "reruns"),
    [
        (
            "physfeed/problems/builtin/burgers.py",
            "NEGLIGIBLE = 1e-8",
            "NEGLIGIBLE = 1e-9",
            WAVE | FLOW,
        ),
        ("physfeed/numerics/stepping.py", "range(20)", "range(21)", WAVE | FLOW),
        ("config/config.yaml", "steps: 6\n", "steps: 7\n", FLOW),
        ("physfeed/training/loop.py", "WARMUP = 0.05", "WARMUP = 0.06", HEAT | FLOW),
        ("physfeed/scoring.py", "2**21", "2**20", {"evaluate heat", "evaluate flow"}),
        ("physfeed/gates/solver.py", "1e-2", "9e-3", {"gate die", "gate die@33x32", "gate wave"}),
        ("physfeed/report/figures.py", "dpi=110", "dpi=111", set()),
        ("physfeed/report/page.html", "72rem", "70rem", set()),
    ],
)
def test_an_edit_reruns_only_what_follows_it(project, file, old, new, reruns):
    with edited(project / file, old, new):
        assert stale(project) == reruns | {"report tiny"}


def test_a_bad_config_gets_one_line_and_no_traceback(project):
    with edited(project / "config/config.yaml", "steps: 60", "stesp: 60"):
        code, output = snakemake(project, "report")
    assert code != 0
    assert "experiments.heat.stesp: unknown key. Did you mean 'steps'?" in output
    assert len(output[output.index("Error") :].strip().splitlines()) == 1
    assert "Traceback" not in output


def test_a_failed_gate_blocks_training_on_every_run(project):
    study = (
        "name: coarse\nexperiments: {blocked: {dataset: rock, method: pino, steps: 1}}\n"
        "datasets: {rock: {problem: darcy, grid: {x: 9, y: 9}, "
        "samples: {train: 8, val: 1, test: 1}}}"
    )
    (project / "coarse.yaml").write_text(study)
    (project / "reports/coarse").mkdir()
    (project / "reports/coarse/index.html").write_text("an older report")
    for _ in range(2):
        code, output = snakemake(project, "report", "--configfile", "coarse.yaml")
        assert code != 0
        assert re.search(
            r"label_error: value .*, limit 0.02 .*\n  worst sample: \d+\n  remedy: ", output
        )
        assert "train blocked" not in output
    assert not (project / "reports/coarse/index.html").exists()

    # The short paths follow the study that ran last, and come back with no work redone.
    assert [path.name for path in (project / "results/datasets").iterdir()] == ["rock.zarr"]
    assert stale(project) == set()
    assert snakemake(project, "report")[0] == 0
    assert (project / "results/datasets/die.zarr/zarr.json").exists()


def test_a_run_too_large_for_memory_is_refused_before_any_job(project):
    with edited(
        project / "config/config.yaml",
        "{width: 8, modes: 8, layers: 2}",
        "{width: 1024, layers: 64}\n    batch: 65536",
    ):
        code, output = snakemake(project, "report")
    assert code != 0
    assert re.search(r"'train heat.*' needs at least [\d,.]+ GB of memory", output)
    assert "Traceback" not in output
    assert "Job 1" not in output


def test_the_report_answers_and_exports(project):
    folder = project / "reports/tiny"
    page = (folder / "index.html").read_text(encoding="utf-8")
    assert re.search(r"takes [\d.]+ .?s a sample, and the solver is as accurate on \d+x\d+", page)
    for link in re.findall('href="([^"]+)"', page):
        assert (folder / link).stat().st_size
    assert (folder / "die-spectra.pdf").read_bytes().startswith(b"%PDF")
    assert "heat (labels=10)" in (folder / "summary.md").read_text(encoding="utf-8")
