"""Writing a study's tables and its page."""

import base64
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, StrictUndefined

from physfeed.files import read_json
from physfeed.progress import Progress
from physfeed.report import answers, figures, numbers, sections, tables
from physfeed.report.contents import DatasetEntry, RunEntry, arms_of
from physfeed.report.folder import replace_report
from physfeed.report.predictions import Prediction
from physfeed.settings import Settings

TEMPLATE = Path(__file__).resolve().with_name("page.html")
LIBRARIES = ("physfeed", "snakemake", "torch", "neuraloperator", "numpy", "scipy", "zarr")


def _embedded(figure: Any) -> str:
    return "data:image/png;base64," + base64.b64encode(figures.rendered(figure, "png")).decode()


def _section(
    entry: DatasetEntry,
    runs: Sequence[RunEntry],
    solvers: sections.Solvers,
    extras: Mapping[str, pd.DataFrame],
) -> dict[str, Any]:
    arms = arms_of(runs)
    sound = [run for arm in arms if not arm.collapsed for run in arm.runs]
    shown = min(sound or runs, key=RunEntry.validation)
    drawn = {
        "trade-offs": figures.trade_offs(arms),
        "learning-curves": figures.learning_curves(runs),
        "spectra": figures.spectra(shown),
    }
    for field in entry.spec.layout.outputs:
        drawn[f"field-{field}"] = figures.comparison(shown, entry.spec, field)
    if own := [r for r in sections.rollouts(runs, solvers) if r[0]["test_dataset"] == entry.name]:
        drawn["rollouts"] = figures.rollouts(own)
    return {
        "tables": sections.page_tables(extras, entry.name),
        "search": sections.about_search(extras["search"], entry.name),
        "dataset": entry,
        "shown": shown,
        "figures": drawn,
        "winner": answers.about_winner(arms),
        "physics": answers.about_physics(arms),
        "speed": answers.about_speed(arms, solvers.get(entry.name, [])),
    }


class Job(Settings):
    study: str
    description: str
    datasets: list[DatasetEntry]
    runs: list[RunEntry]
    predictions: dict[str, Prediction]
    analyses: dict[str, Path]
    solvers: dict[str, Path]
    """By dataset, the solver's error and time on each grid."""

    def _page(self, **contents: Any) -> str:
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        environment.filters.update(number=numbers.number, spread=numbers.spread, image=_embedded)
        return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
            study=self,
            trust=list(answers.about_data(self.datasets)),
            config={
                run.title: run.training.model_dump_json(exclude_defaults=True) for run in self.runs
            },
            versions={name: version(name) for name in LIBRARIES},
            **contents,
        )

    def run(self, output: Path, progress: Progress) -> None:
        """`output` is an empty file, named by the key, beside the report."""
        metrics = tables.metrics_table(self.runs, self.datasets)
        rows = tables.over_seeds(metrics)
        judged = {name: claim.judge(self.runs) for name, claim in self.predictions.items()}
        analyses = {name: read_json(path) for name, path in self.analyses.items()}
        solvers = {name: read_json(path) for name, path in self.solvers.items()}
        extras = {
            "predictions": tables.predictions_table(judged),
            "rounds": tables.rounds_table(self.runs),
            "stages": tables.stages_table(self.runs),
            "rollouts": sections.rollouts_table(list(sections.rollouts(self.runs, solvers))),
            "search": sections.search_table(self.runs),
            "samples": sections.samples_table(self.runs),
            **{f"analysis-{name}": pd.DataFrame(found) for name, found in analyses.items()},
        }
        parts = [
            _section(entry, runs, solvers, extras)
            for entry in self.datasets
            if (runs := [run for run in self.runs if run.tests[0] == entry.name])
        ]
        extras = {name: table for name, table in extras.items() if len(table)}
        whole = {"metrics": metrics, "gates": tables.gates_table(self.datasets), **extras}
        texts = {f"{name}.csv": table.to_csv(index=False) for name, table in whole.items()}
        if rows:
            summary = tables.summary(rows)
            texts |= {
                "summary.md": tables.as_markdown(summary),
                "summary.tex": tables.as_latex(summary),
            }
        texts["index.html"] = self._page(
            rows=rows, sections=parts, judged=judged, analyses=analyses, extras=extras
        )
        contents = {name: text.encode() for name, text in texts.items()}
        for section in parts:
            for name, figure in section["figures"].items():
                contents[f"{section['dataset'].name}-{name}.pdf"] = figures.rendered(figure, "pdf")
        for old in output.parent.glob(".key-*"):
            old.unlink()
        replace_report(output.parent, contents)
        output.touch()
