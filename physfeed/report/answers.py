"""The sentences that a report opens with, computed from its results."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from physfeed.report.contents import Arm, DatasetEntry
from physfeed.report.numbers import duration, number

# The solver's grids are √2 apart, so it may be timed on one that is finer than it needs.
CLEAR_SPEEDUP = 2


def about_data(datasets: Sequence[DatasetEntry]) -> Iterator[str]:
    doubts = []
    for entry in datasets:
        if waived := entry.checks("waived"):
            doubts.append(f"{entry.name} failed {', '.join(waived)}, and the study waives that.")
        if entry.spec.origin and (dropped := set(entry.spec.origin.source.drop)):
            doubts.append(f"The study drops {len(dropped)} of the samples in {entry.name}'s file.")
        if unjudged := entry.checks("not judged"):
            doubts.append(f"For {entry.name}, these could not be judged: {', '.join(unjudged)}.")
    yield from doubts or ["Every dataset passed every check."]
    if measured := [entry for entry in datasets if not math.isnan(entry.label_error)]:
        worst = max(measured, key=lambda entry: entry.label_error)
        yield f"The largest label error is {100 * worst.label_error:.2g}%, in {worst.name}."


def _percent(arm: Arm) -> str:
    return number(arm.error, percent=True)


def _labels(arm: Arm) -> str:
    return f"{arm.labels:,} label{'s' * (arm.labels != 1)}"


def _finished(arms: Sequence[Arm]) -> list[Arm]:
    return [arm for arm in arms if arm.error > 0 and not arm.collapsed]  # NaN is not above 0


def _margin(first: Arm, second: Arm) -> str:
    """In logarithms, or one failed seed would make a tie of errors that differ a thousandfold."""
    logs = [np.log([run.test_error for run in arm.runs]) for arm in (first, second)]
    if min(map(len, logs)) < 2:
        return "One seed cannot say whether that gap is real."
    if abs(logs[0].mean() - logs[1].mean()) > sum(each.std(ddof=1) for each in logs):
        return "The gap is more than the seeds' spread."
    return "The gap is within the seeds' spread, so it is a tie."


def about_winner(arms: Sequence[Arm]) -> str:
    """By the worst field on the dataset's own test split."""
    ranked = sorted(_finished(arms), key=lambda arm: arm.error)
    collapsed = "; ".join(arm.title for arm in arms if arm.collapsed)
    left_out = f" Left out, since their samples lack the data's variety: {collapsed}." * bool(
        collapsed
    )
    if len(ranked) < 2:
        return f"There is no second result to compare with.{left_out}"
    best, second = ranked[:2]
    return (
        f"{best.title} has the lowest error, {_percent(best)}, and then {second.title}, "
        f"{_percent(second)}. {_margin(best, second)}{left_out}"
    )


def _budget(arm: Arm) -> tuple[Any, ...]:
    training = arm.training
    size = training.steps, training.batch, training.unroll
    # Labels of another dataset are no measure of what physics saved on this one.
    others = training.init_from, training.mix, {s.dataset for s in training.stages if s.dataset}
    return training.model, *size, training.chosen_optimizer, *others


def _worth(ours: Arm, controls: Sequence[Arm]) -> str:
    """Where our error falls on the controls' curve of error against labels."""
    counts = np.array([arm.labels for arm in controls])
    errors = np.minimum.accumulate([arm.error for arm in controls])
    spare = counts[-1] - ours.labels
    if abs(ours.error - errors[-1]) <= ours.spread + controls[-1].spread and spare > 0:
        return f"It was worth about {spare:,} labels."
    if ours.error <= errors[-1]:
        return f"It was worth at least {spare:,} labels." if spare > 0 else ""
    if ours.error > errors[0]:
        spare = counts[0] - ours.labels
        return f"It was worth fewer than {spare:,} labels." if spare > 0 else "It saved no labels."
    needed = math.exp(np.interp(-math.log(ours.error), -np.log(errors), np.log(counts)))
    spare = round(float(f"{needed - ours.labels:.2g}"))
    return f"It was worth about {spare:,} labels." if spare > 0 else "It saved no labels."


def about_physics(arms: Sequence[Arm]) -> str:
    """The run with physics and the fewest labels, against those like it that had labels alone."""
    plain = [arm for arm in _finished(arms) if not arm.uses_physics]
    rivals = [a for a in _finished(arms) if a.uses_physics and _budget(a) in map(_budget, plain)]
    if not rivals:
        return "This study cannot say: no two runs of one size differ in having physics."
    ours = min(rivals, key=lambda arm: (arm.labels, arm.validation()))
    alike = [arm for arm in plain if _budget(arm) == _budget(ours)]
    # The best on validation comes last, and so stands for its count of labels.
    best = {arm.labels: arm for arm in sorted(alike, key=Arm.validation, reverse=True)}
    controls = [best[count] for count in sorted(best)]
    nearest = min(controls, key=lambda arm: abs(arm.labels - ours.labels))
    return (
        f"With physics and {_labels(ours)}, {ours.title} has {_percent(ours)}. With "
        f"{_labels(nearest)} alone, {nearest.title} has {_percent(nearest)}. "
        f"{_margin(ours, nearest)} {_worth(ours, controls)}"
    ).strip()


def about_speed(arms: Sequence[Arm], solver: Sequence[dict[str, Any]]) -> str:
    """`solver` has its error and time on each grid, the labels' own first."""
    if not solver or not _finished(arms):
        return "This study cannot say: it has no timed solver, or no finished run."
    best = min(_finished(arms), key=Arm.validation)
    if best.training.model.kind == "diffusion":
        return "This study cannot say: a diffusion model answers no given input."
    accurate = [row for row in solver if row["rel_l2"] <= best.error] or solver[:1]
    rival = min(accurate, key=lambda row: row["seconds"])
    ours = min(run.results["predict_seconds"] for run in best.runs)
    times = (
        f"{best.title} takes {duration(ours)} a sample, and the solver is as accurate on "
        f"{rival['grid']} in {duration(rival['seconds'])}."
    )
    if rival["seconds"] <= ours:
        return f"No. {times} The surrogate never pays back."
    if rival["seconds"] < CLEAR_SPEEDUP * ours:
        return f"Not clearly. {times} A solve between its grids might close that gap."
    invested = best.seconds + best.labels * solver[0]["seconds"]
    queries = round(float(f"{invested / (rival['seconds'] - ours):.2g}"))
    return (
        f"Yes, by {rival['seconds'] / ours:.2g}×. {times} Labels and training took "
        f"{duration(invested)}, which pays back after about {queries:,} queries."
    )
