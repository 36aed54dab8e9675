"""A report's tables: whole for CSV, and summed up over seeds for the page, Markdown and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from physfeed.report.contents import DatasetEntry, RunEntry
from physfeed.report.numbers import number, spread
from physfeed.report.predictions import Finding

SCORES = [
    *("rel_l2", "rmse", "nrmse", "max_error", "crmse", "brmse", "brmse_inner"),
    *("frmse_low", "frmse_mid", "frmse_high", "residual"),
]
COLUMNS = [
    *("experiment", "dataset", "method", "seed", "labels", "grid", "field"),
    *SCORES,
    *("label_error", "train_seconds", "mean_baseline", "correction_alone", "estimate_within_20"),
    *("correction_iterations", "steps", "chosen_step", "diverged", "variant"),
    *("test_dataset", "train_label_error", "correction_seconds", "predict_seconds"),
]


def gates_table(datasets: Sequence[DatasetEntry]) -> pd.DataFrame:
    rows = [{"dataset": entry.name, **verdict} for entry in datasets for verdict in entry.verdicts]
    columns = ["dataset", "check", "value", "limit", "passed", "status", "worst_sample"]
    return pd.DataFrame(rows, columns=columns).astype({"worst_sample": "Int64"})


def predictions_table(judged: Mapping[str, tuple[str, list[Finding]]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"prediction": name, "verdict": verdict, **asdict(finding)}
        for name, (verdict, findings) in judged.items()
        for finding in findings
    )


def metrics_table(runs: Sequence[RunEntry], datasets: Sequence[DatasetEntry]) -> pd.DataFrame:
    label_errors = {entry.name: entry.label_error for entry in datasets}
    rows: list[dict[str, Any]] = []
    for run in runs:
        ledger = run.results["ledger"]
        shared = {
            **run.sweep,
            "experiment": run.experiment,
            "variant": run.variant,
            "dataset": run.tests[0],
            "method": run.training.method,
            "seed": run.seed,
            "labels": run.results["labels"],
            "train_seconds": ledger["seconds"],
            "train_label_error": label_errors[run.tests[0]] if run.results["labels"] else None,
            "correction_seconds": ledger["correction_seconds"],
            "predict_seconds": run.results["predict_seconds"],
            "steps": run.training.steps,
            **{name: ledger[name] for name in ("correction_iterations", "chosen_step", "diverged")},
        }
        for test, scored in zip(run.tests, run.results["rows"], strict=True):
            rows += [
                {**shared, **row, "test_dataset": test, "label_error": label_errors[test]}
                for row in scored
            ]
    swept = sorted({name for run in runs for name in run.sweep} - set(COLUMNS))
    return pd.DataFrame(rows, columns=COLUMNS + swept)


def over_seeds(metrics: pd.DataFrame) -> list[dict[str, Any]]:
    """A row for each variant, grid and field, with every figure as (mean, standard deviation)."""
    keys = ["dataset", "experiment", "variant", "method", "labels", "test_dataset", "grid", "field"]
    figures = [*SCORES, "label_error", "train_seconds", "mean_baseline", "correction_alone"]
    figures += ["estimate_within_20", "correction_iterations"]
    rows = []
    for values, group in metrics.groupby(keys, sort=False):
        row: dict[str, Any] = dict(zip(keys, values, strict=True))
        row |= {n: (group[n].mean(skipna=False), group[n].std(skipna=False)) for n in figures}
        row |= {"seeds": len(group), "diverged": int(group["diverged"].sum())}
        row["title"] = row["experiment"] + (f" ({row['variant']})" if row["variant"] else "")
        # Such a figure says more about the solver than about the model.
        row["near_label_error"] = any(
            row["rel_l2"][0] < 2 * error
            for error in (row["label_error"][0], group["train_label_error"].astype(float).mean())
        )
        rows.append(row)
    return rows


def _named(run: RunEntry) -> dict[str, Any]:
    return {"dataset": run.tests[0], "experiment": run.title, "seed": run.seed}


def rounds_table(runs: Sequence[RunEntry]) -> pd.DataFrame:
    return pd.DataFrame(_named(run) | row for run in runs for row in run.results["rounds"])


def stages_table(runs: Sequence[RunEntry]) -> pd.DataFrame:
    """When each stage began, for the curricula that decide that by themselves."""
    rows = []
    for run in runs:
        training, ledger = run.training, run.results["ledger"]
        if training.active_growth or any(s and s.until for s in (training.ramp, *training.stages)):
            modes = ledger["modes"]
            rows.append(
                _named(run)
                | {
                    "stages_began_at": " ".join(map(str, ledger["stage_starts"])),
                    "final_modes": max(modes.values()) if isinstance(modes, dict) else modes,
                }
            )
    return pd.DataFrame(rows)


def summary(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Experiment": row["title"],
            "Tested on": row["test_dataset"],
            "Field": row["field"],
            "Labels": row["labels"],
            "Seeds": row["seeds"],
            "Relative L2": spread(row["rel_l2"], percent=True),
            "Label error": number(row["label_error"][0], percent=True),
            "Training, s": f"{row['train_seconds'][0]:.1f}",
        }
        for row in rows
    )


def as_markdown(table: pd.DataFrame) -> str:
    escaped = table.map(lambda cell: re.sub(r"([\\`*_|<>\[\]$~&])", r"\\\1", str(cell)))
    return escaped.to_markdown(index=False, disable_numparse=True) + "\n"


def as_latex(table: pd.DataFrame) -> str:
    text = table.to_latex(index=False, escape=True)
    return text.replace("±", r"$\pm$").replace("<", "$<$").replace(">", "$>$")
