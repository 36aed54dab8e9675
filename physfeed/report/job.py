"""Writing a study's tables and its page."""

import math
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from physfeed.files import read_json, written_aside
from physfeed.progress import Progress
from physfeed.report import answers, figures, tables
from physfeed.report.contents import DatasetEntry, RunEntry
from physfeed.report.predictions import Prediction
from physfeed.settings import Settings

TEMPLATE = Path(__file__).resolve().with_name("page.html")
FILES = ("index.html", "metrics.csv", "gates.csv")


def _number(value: float, percent: bool = False) -> str:
    if math.isnan(value):
        return "–"
    if percent and 0 <= value < 1e-5:
        return "< 0.001%"
    return f"{100 * value:#.3g}".rstrip(".") + "%" if percent else f"{value:.3g}"


def _spread(figure: tuple[float, float], percent: bool = False) -> str:
    mean, deviation = figure
    if math.isnan(deviation):
        return _number(mean, percent)
    return f"{_number(mean, percent)} ± {deviation * (100 if percent else 1):.2g}"


def _section(entry: DatasetEntry, runs: Sequence[RunEntry], rows: list[Any]) -> dict[str, Any]:
    runs = [run for run in runs if run.tests[0] == entry.name]
    section: dict[str, Any] = {
        "dataset": entry,
        "rows": [r for r in rows if r["dataset"] == entry.name],
    }
    if runs:
        shown = min(runs, key=RunEntry.validation)
        outputs = entry.spec.layout.outputs
        section |= {
            "curves": figures.learning_curves(runs),
            "shown": shown,
            "pictures": {name: figures.comparison(shown, entry.spec, name) for name in outputs},
        }
    return section


class Job(Settings):
    study: str
    description: str
    datasets: list[DatasetEntry]
    runs: list[RunEntry]
    predictions: dict[str, Prediction]
    analyses: dict[str, Path]

    def run(self, output: Path, progress: Progress) -> None:
        """`output` is an empty file, named by the key, beside the report."""
        metrics = tables.metrics_table(self.runs, self.datasets)
        rows = tables.over_seeds(metrics)
        judged = {name: claim.judge(self.runs) for name, claim in self.predictions.items()}
        analyses = {name: read_json(path) for name, path in self.analyses.items()}
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        environment.filters.update(number=_number, spread=_spread)
        page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
            study=self,
            trust=list(answers.about_data(self.datasets)),
            winners=list(filter(None, (answers.about_winner(d.name, rows) for d in self.datasets))),
            judged=judged,
            analyses=analyses,
            sections=[_section(entry, self.runs, rows) for entry in self.datasets],
            settings={
                run.title: run.training.model_dump(exclude_defaults=True) for run in self.runs
            },
            versions={
                n: version(n) for n in ("physfeed", "torch", "neuraloperator", "numpy", "scipy")
            },
        )
        gates = tables.gates_table(self.datasets)
        contents = dict(
            zip(FILES, (page, metrics.to_csv(index=False), gates.to_csv(index=False)), strict=True)
        )
        if judged:
            contents["predictions.csv"] = tables.predictions_table(judged).to_csv(index=False)
        for name, found in analyses.items():
            contents[f"analysis-{name}.csv"] = pd.DataFrame(found).to_csv(index=False)
        for pattern in (
            ".key-*",
            "predictions.csv",
            "analysis-*.csv",
            *(f"outdated-{n}" for n in FILES),
        ):
            for old in output.parent.glob(pattern):
                old.unlink()
        for name, content in contents.items():
            with written_aside(output.with_name(name)) as scratch:
                scratch.write_text(content, encoding="utf-8")
        output.touch()
