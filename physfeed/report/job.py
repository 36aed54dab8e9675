"""Writing a study's tables and its page."""

import math
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from physfeed.files import written_aside
from physfeed.progress import Progress
from physfeed.report import figures, tables
from physfeed.report.contents import DatasetEntry, RunEntry
from physfeed.settings import Settings

TEMPLATE = Path(__file__).resolve().with_name("page.html")
FILES = ("index.html", "metrics.csv", "gates.csv")


def _number(value: float, percent: bool = False) -> str:
    if math.isnan(value):
        return "–"
    return f"{100 * value:#.3g}".rstrip(".") + "%" if percent else f"{value:.3g}"


def _spread(figure: tuple[float, float], percent: bool = False) -> str:
    mean, deviation = figure
    if math.isnan(deviation):
        return _number(mean, percent)
    return f"{_number(mean, percent)} ± {deviation * (100 if percent else 1):.2g}"


def _final_validation(run: RunEntry) -> float:
    errors = [check["validation"] for check in run.results["ledger"]["history"]]
    return min((error for error in errors if error >= 0), default=math.inf)


def _section(entry: DatasetEntry, runs: Sequence[RunEntry], rows: list[Any]) -> dict[str, Any]:
    runs = [run for run in runs if run.tests[0] == entry.name]
    section: dict[str, Any] = {
        "dataset": entry,
        "rows": [r for r in rows if r["dataset"] == entry.name],
    }
    if runs:
        shown = min(runs, key=_final_validation)
        outputs = entry.spec.pde.outputs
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

    def run(self, output: Path, progress: Progress) -> None:
        """`output` is an empty file, named by the key, beside the report."""
        metrics = tables.metrics_table(self.runs, self.datasets)
        rows = tables.over_seeds(metrics)
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        environment.filters.update(number=_number, spread=_spread)
        page = environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
            study=self,
            sections=[_section(entry, self.runs, rows) for entry in self.datasets],
            settings={
                run.title: run.training.model_dump(exclude_defaults=True) for run in self.runs
            },
            versions={
                n: version(n) for n in ("physfeed", "torch", "neuraloperator", "numpy", "scipy")
            },
        )
        gates = tables.gates_table(self.datasets)
        for old in output.parent.glob(".key-*"):
            old.unlink()
        contents = (page, metrics.to_csv(index=False), gates.to_csv(index=False))
        for name, content in zip(FILES, contents, strict=True):
            with written_aside(output.with_name(name)) as scratch:
                scratch.write_text(content, encoding="utf-8")
            output.with_name(f"outdated-{name}").unlink(missing_ok=True)
        output.touch()
