"""The sentences that a report opens with, computed from its results."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from physfeed.report.contents import DatasetEntry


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


def about_winner(dataset: str, rows: Sequence[dict[str, Any]]) -> str:
    """By the worst field on the dataset's own test split."""
    worst_field: dict[str, tuple[float, float]] = {}
    for row in rows:
        if row["test_dataset"] == row["dataset"] == dataset and not math.isnan(row["rel_l2"][0]):
            worst_field[row["title"]] = max(row["rel_l2"], worst_field.get(row["title"], (0, 0)))
    ranked = sorted(worst_field, key=worst_field.__getitem__)
    if len(ranked) < 2:
        return ""
    (best, spread), (second, its_spread) = (worst_field[title] for title in ranked[:2])
    if math.isnan(spread + its_spread):
        margin = "One seed cannot say whether that gap is real."
    elif second - best > spread + its_spread:
        margin = "The gap is more than the seeds' spread."
    else:
        margin = "The gap is within the seeds' spread, so it is a tie."
    return (
        f"On {dataset}, {ranked[0]} has the lowest error, {100 * best:.3g}%, and then "
        f"{ranked[1]}, {100 * second:.3g}%. {margin}"
    )
