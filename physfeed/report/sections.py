"""The parts of a report that only some models have: rollouts, search and drawn samples."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from physfeed.evaluation.searching import NO_DRAWS
from physfeed.files import read_json
from physfeed.report.contents import RunEntry
from physfeed.report.numbers import duration, spread

Solvers = Mapping[str, Sequence[dict[str, Any]]]
Rollout = tuple[dict[str, Any], dict[str, Any]]
BASELINES = {"persistence": "Persistence", "labels": "The labels themselves"}


def _equal_cost(solver: Sequence[dict[str, Any]], seconds: float) -> dict[str, Any]:
    """The finest solve that is no slower, or else the quickest."""
    quickest = min(solver, key=lambda row: row["seconds"])
    return next((row for row in solver if row["seconds"] <= seconds), quickest)


def rollouts(runs: Sequence[RunEntry], solvers: Solvers) -> Iterator[Rollout]:
    """Each run's rollouts and then their baselines, as what they are and what was measured."""
    baselines: dict[tuple[str, str, str], Rollout] = {}
    for run in runs:
        own, solver = run.tests[0], solvers.get(run.tests[0], ())
        for test, found in zip(run.tests, run.results.get("rollouts", ()), strict=False):
            place = {"dataset": own, "test_dataset": test}
            labelling = run.results["labels"] * solver[0]["seconds"] if solver else math.nan
            costs = {
                "label_seconds": labelling,
                "train_seconds": run.results["ledger"]["seconds"],
                "predict_seconds": run.results["predict_seconds"] if test == own else math.nan,
            }
            yield place | {"experiment": run.title, "seed": run.seed} | costs, found["model"]
            for kind, title in BASELINES.items():
                baselines[own, test, title] = place | {"experiment": title}, found[kind]
            if solver and test == own:
                seeds = (r for r in runs if (r.title, r.tests) == (run.title, run.tests))
                rival = _equal_cost(solver, min(r.results["predict_seconds"] for r in seeds))
                named = {"experiment": f"The solver on {rival['grid'].partition('x')[2]}"}
                named["predict_seconds"] = rival["seconds"]
                baselines[own, test, rival["grid"]] = place | named, rival["rollout"]
    yield from baselines.values()


def rollouts_table(found: Sequence[Rollout]) -> pd.DataFrame:
    return pd.DataFrame(
        named
        | {"first_step_error": result["error"][1]}
        | {"quarter_error": result["error"][max(1, len(result["error"]) // 4)]}
        | {"last_error": result["error"][-1]}
        | {key: result[key] for key in ("correlated_for", "still_correlated", "spectrum_gap")}
        | {f"drift_{law}": value for law, value in result["drift"].items()}
        for named, result in found
    )


def search_table(runs: Sequence[RunEntry]) -> pd.DataFrame:
    """`ratio` is to the best model with no draws, which may be one trained without dropout."""
    table = pd.DataFrame(
        {"dataset": run.tests[0], "test_dataset": test, "experiment": run.title, "seed": run.seed}
        | row
        for run in runs
        if run.search
        for test, rows in zip(run.tests, read_json(run.search), strict=True)
        for row in rows
    )
    if table.empty:
        return table
    plain = table[table["pick"] == NO_DRAWS].groupby(["test_dataset", "experiment"])["rel_l2"]
    best = plain.mean().groupby("test_dataset").min()
    return table.assign(ratio=table["rel_l2"] / table["test_dataset"].map(best))


def samples_table(runs: Sequence[RunEntry]) -> pd.DataFrame:
    return pd.DataFrame(
        {"dataset": run.tests[0], "experiment": run.title, "seed": run.seed}
        | {"rel_l2": run.test_error, **run.results["samples"]}
        for run in runs
        if "samples" in run.results
    )


NAMES = ("experiment", "test_dataset", "pick", "candidates")
PERCENTAGES = ("rel_l2", "error", "still_correlated", "spectrum_gap", "drift")
HEADINGS = {
    "test_dataset": "tested on",
    "rel_l2": "relative L2",
    "ratio": "over the best with no draws",
    "seconds": "time a rollout",
    "label_seconds": "labels' solves",
    "train_seconds": "training",
    "predict_seconds": "time a rollout",
    "first_step_error": "error after a step",
    "last_error": "at the end",
}


def _cell(column: str, values: pd.Series) -> str:
    if column.endswith("seconds"):
        return "–" if values.isna().all() else duration(values.mean())
    if column.endswith("error") and values.isna().any():
        return "blew up"
    percent = any(word in column for word in PERCENTAGES)
    return spread((values.mean(skipna=False), values.std(skipna=False)), percent)


def _over_seeds(table: pd.DataFrame, dataset: str) -> pd.DataFrame:
    """One dataset's part of such a table, as text for the page."""
    if table.empty or not len(own := table[table["dataset"] == dataset].dropna(axis=1, how="all")):
        return pd.DataFrame()
    if "test_dataset" in own and (own["test_dataset"] == dataset).all():
        own = own.drop(columns="test_dataset")
    names = [name for name in NAMES if name in own]
    figures = [name for name in own if name not in (*names, "dataset", "seed")]
    rows = [
        dict(zip(names, values, strict=True)) | {n: _cell(n, group[n]) for n in figures}
        for values, group in own.groupby(names, sort=False)
    ]
    shown = pd.DataFrame(rows)
    if "test_dataset" in shown:
        order = {name: place for place, name in enumerate(shown["test_dataset"].unique())}
        shown = shown.sort_values("test_dataset", key=lambda c: c.map(order), kind="stable")
    headings = {name: HEADINGS.get(name, name.replace("_", " ")) for name in map(str, shown)}
    return shown.rename(
        columns={name: text[0].upper() + text[1:] for name, text in headings.items()}
    )


def page_tables(extras: Mapping[str, pd.DataFrame], dataset: str) -> dict[str, pd.DataFrame]:
    """The rollouts' table is too wide for a page, so it comes in two. A figure has the quarter."""
    whole = extras["rollouts"]
    statistics = list(whole.filter(regex="^(spectrum|drift)"))
    parts = {
        "rollouts": whole.drop(columns=[*statistics, "quarter_error"], errors="ignore"),
        "drift": whole.filter(["dataset", *NAMES, *statistics]),
        "search": extras["search"],
        "samples": extras["samples"],
    }
    return {name: _over_seeds(table, dataset) for name, table in parts.items()}


def about_search(table: pd.DataFrame, dataset: str) -> str:
    if table.empty or not len(own := table[table["test_dataset"] == dataset]):
        return ""
    arms = own.groupby(["experiment", "pick", "candidates"], as_index=False).agg(
        ratio=("ratio", "mean"), spread=("ratio", "std"), seconds=("seconds", "mean")
    )
    arms = arms.dropna(subset="ratio").sort_values("ratio")
    plain, picked = arms[arms["pick"] == NO_DRAWS], arms[~arms["pick"].isin([NO_DRAWS, "oracle"])]
    if plain.empty or picked.empty:
        return ""
    control, best = plain.iloc[0], picked.iloc[0]
    clear = 1 - best["ratio"] > best["spread"] + control["spread"]
    verdict = "No" if best["ratio"] >= 1 else "Yes" if clear else "Not beyond the seeds' spread"
    return (
        f"{verdict}. The best pick, '{best['pick']}' among {best['candidates']} from "
        f"{best['experiment']}, has {best['ratio']:.2f}× the error of {control['experiment']} with "
        f"no draws, in {best['seconds'] / control['seconds']:,.0f}× the time."
    )
