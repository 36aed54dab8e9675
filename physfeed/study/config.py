"""The study file: reading it, and one clear message for whatever is wrong with it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from physfeed.data.spec import Source, Splits
from physfeed.errors import PhysfeedError, nearest
from physfeed.evaluation.analyses import Analysis
from physfeed.evaluation.searching import SearchSettings
from physfeed.gates.config import GateSettings
from physfeed.report.predictions import Prediction
from physfeed.settings import Count, Points, Settings, Whole
from physfeed.training.config import Training

DEFAULT_FILE = Path("config/config.yaml")


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]{0,63}", name):
        raise ValueError(
            "a name starts with a letter or digit, and may go on with those, _, - or . (up to 64)"
        )
    return name


Name = Annotated[str, AfterValidator(_safe_name)]


class Dataset(Settings):
    problem: str | None = Field(
        None, description="A built-in problem's name, or `FILE.py:CLASS`. Optional with `source`."
    )
    source: Source | None = Field(
        None, description="Take the data from a file: its path, or the mapping below."
    )
    parameters: dict[str, Any] = Field({}, description="The problem's physical parameters.")
    grid: Points = Field({}, description="Stored points. By default, the problem's own choice.")
    solve_grid: Points = Field({}, description="Solve on these points, and store those of `grid`.")
    samples: Splits = Field(Splits(), description="How many in each split.")
    seed: Whole = Field(0, description="With a split and an index, it names one input function.")
    test_grids: list[Points] = Field(
        [], description="Other grids to solve the test split on, gate, and score every run on."
    )
    gates: GateSettings = Field(GateSettings(), description="Limits of the checks.")
    shard_samples: Count | None = Field(
        None, description="Samples for one job, rounded up to whole chunks. It never changes data."
    )

    @field_validator("source", mode="before")
    @classmethod
    def _path_alone(cls, source: Any) -> Any:
        return {"path": source} if isinstance(source, str) else source

    @model_validator(mode="after")
    def _one_origin(self) -> "Dataset":
        if not self.problem and not self.source:
            raise ValueError("needs a `problem` to solve, or a `source` to read")
        unused = self.model_fields_set & {"solve_grid", "test_grids", "seed", "shard_samples"}
        if self.source and unused:
            raise ValueError(f"`{min(unused)}` has no effect on data from a file")
        return self


class Experiment(Training):
    dataset: Name = Field(description="One of the study's datasets.")
    test_on: list[Name] = Field(
        [], description="Other datasets of the same problem whose test split is scored too."
    )
    search: SearchSettings | None = Field(
        None, description="With `model.dropout`: also score rollouts that pick among candidates."
    )
    seeds: list[Whole] = Field([0], min_length=1, description="One run for each.")
    sweep: dict[str, Any] = Field(
        {}, description="Lists of values by setting, such as `model.width`. Every mix is run."
    )
    threads: Count = Field(1, description="Cores for each run. Changing it reruns nothing.")

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice, which would hide the spread")
        return seeds

    @property
    def training(self) -> Training:
        """With the rate spelt out, so that writing down its default changes no key."""
        given = {name: getattr(self, name) for name in Training.model_fields}
        return Training(**given | {"lr": self.peak_rate})


class Study(Settings):
    name: Name = Field(description="Names `reports/NAME/` and `results/NAME/`.")
    description: str = Field("", description="Shown at the top of the report.")
    size: Literal["full", "smoke"] = Field(
        "full",
        description="`smoke` cuts samples, steps and sweeps to a quick trial, as NAME-smoke.",
    )
    datasets: dict[Name, Dataset] = Field({}, description="By name.")
    experiments: dict[Name, dict[str, Any]] = Field({}, description="By name.")
    predictions: dict[Name, Prediction] = Field(
        {}, description="Claims made beforehand. The report says whether each held."
    )
    analyses: dict[Name, Analysis] = Field({}, description="Tables that need no training.")

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name.lower() in ("datasets", "runs"):
            raise ValueError(f"results/{name} is the link to the study that ran last")
        return name


def _describe(error: Any) -> tuple[list[str], str]:
    context = error.get("ctx", {})
    # Pydantic also names the branch of a union, such as 'dict[str,...]', which is no key.
    place = [str(part) for part in error["loc"] if "[" not in str(part)]
    if error["type"] == "unknown_key":
        return [*place, str(context["key"])], error["msg"]
    if error["type"] == "missing":
        return place, "is required"
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return place, f"unknown value {error['input']!r}. {nearest(error['input'], choices)}"
    if error["type"] in ("model_type", "dict_type"):
        return place, f"should be a mapping of keys to values, not {error['input']!r}"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return place, message if isinstance(
        error["input"], dict
    ) else f"{message} (got {error['input']!r})"


class _Placed(PhysfeedError):
    pass


@contextmanager
def at(*place: str) -> Iterator[None]:
    """Say where in the study an error from inside belongs. The innermost place wins."""
    try:
        yield
    except _Placed:
        raise
    except ValidationError as error:
        inner, message = max(map(_describe, error.errors()), key=lambda found: len(found[0]))
        raise _Placed(f"{'.'.join([*place, *inner])}: {message}") from None
    except PhysfeedError as error:
        raise _Placed(f"{'.'.join(place)}: {error}" if place else str(error)) from None


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def _read(path: Path) -> Mapping[str, Any]:
    # YAML 1.2, unlike Snakemake's reader: 1e-3 is a number, and a repeated key is an error.
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise PhysfeedError(f"cannot be read: {error.strerror}") from None
    except MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise PhysfeedError(f"{line}{error.problem}") from None
    except YAMLError as error:
        raise PhysfeedError(f"is not UTF-8 text: {error}") from None
    if not isinstance(content, dict):
        raise PhysfeedError("should be a mapping that starts with 'name:'")
    return content


def read_study(files: Sequence[Path], overrides: Mapping[str, Any]) -> Study:
    content: dict[str, Any] = {}
    for path in files:
        content = merged(content, _read(path))
    with at():
        return Study.model_validate(merged(content, overrides))
