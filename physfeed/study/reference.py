"""Prints docs/config.md from the config model, so that the two cannot drift apart."""

import inspect
import json
import re
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from physfeed.evaluation.analyses import Analysis
from physfeed.problems.lookup import builtin_names, problem_class
from physfeed.report.predictions import Prediction
from physfeed.settings import Settings
from physfeed.study.config import Dataset, Experiment, Study

INTRODUCTION = """\
# Config reference

`make docs` writes this page from the config model.

`snakemake --cores 8 report` runs `config/config.yaml`. With `--configfile FILE` it runs that study
instead, and `--config size=smoke` runs a quick trial of either. The targets `datasets`, `gates`,
`train` and `evaluate` stop earlier. A study is checked before any job starts: an unknown key, a
wrong type or an impossible value gets one message with its place.

A grid is a mapping such as `{x: 65, y: 65}`. Walled axes and `t` include both ends, and an axis
that is left out keeps its default. Paths are relative to the folder that the workflow runs in.
"""


def _nested(annotation: Any) -> Iterator[type[Settings]]:
    if inspect.isclass(annotation) and issubclass(annotation, Settings):
        yield annotation
    for argument in get_args(annotation):
        yield from _nested(argument)


def _row(key: str, field: FieldInfo) -> str:
    default = "required" if field.is_required() else ""
    if isinstance(field.default, bool | int | float | list) or (
        field.default and isinstance(field.default, str)
    ):
        default = f"`{json.dumps(field.default).strip(chr(34))}`" if field.default != [] else ""
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    listed = f"One of {', '.join(f'`{choice}`' for choice in choices)}. " if choices else ""
    return f"| `{key}` | {default} | {listed}{field.description or ''} |"


def _rows(model: type[Settings], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield _row(prefix + name, field)
        for inner in _nested(field.annotation) if model is not Study else ():
            yield from _rows(
                inner, f"{prefix}{name}{'[]' * (get_origin(field.annotation) is list)}."
            )


def _table(title: str, model: type[Settings], text: str = "") -> str:
    header = ["| Key | Default | Meaning |", "|---|---|---|"]
    return "\n".join([f"{title}\n", *([f"{text}\n"] if text else []), *header, *_rows(model), ""])


def reference() -> str:
    parts = [INTRODUCTION, _table("## Study", Study), _table("## `datasets.NAME`", Dataset)]
    parts += [
        _table("## `experiments.NAME`", Experiment),
        _table("## `predictions.NAME`", Prediction),
        _table("## `analyses.NAME`", Analysis),
        "## `parameters` of the built-in problems\n",
    ]
    for name in builtin_names():
        problem = problem_class(name)
        fields = " -> ".join(
            ", ".join(f"`{n}`" for n in side) for side in (problem.inputs, problem.outputs)
        )
        grid = re.sub("'", "", str(problem.default_grid))
        text = f"{inspect.getdoc(problem)}\n\n{fields}. Default grid: `{grid}`."
        parts.append(_table(f"### `{name}`", problem, text))
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
