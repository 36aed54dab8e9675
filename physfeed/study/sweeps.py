"""From one experiment in a study to each of its variants."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

from physfeed.errors import PhysfeedError
from physfeed.study.config import Experiment, at, merged

MAX_VARIANTS = 10_000


@dataclass(frozen=True)
class Variant:
    experiment: Experiment
    values: dict[str, Any]
    """The swept settings, by dotted name."""


def _axes(sweep: Any, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    if not isinstance(sweep, Mapping):
        raise PhysfeedError("should map each setting to a list of values")
    for key, values in sweep.items():
        name = f"{prefix}{key}"
        if isinstance(values, Mapping):
            yield from _axes(values, f"{name}.")
        elif name.partition(".")[0] in ("seeds", "sweep"):
            raise PhysfeedError(f"'{name}' cannot be swept")
        elif not isinstance(values, list) or not values:
            raise PhysfeedError(f"'{name}' needs a list of values, not {values!r}")
        elif len({json.dumps(v, sort_keys=True, default=str) for v in values}) < len(values):
            raise PhysfeedError(f"'{name}' lists a value twice")
        else:
            yield name, values


def _nested(name: str, value: Any) -> dict[str, Any]:
    return reduce(lambda inner, key: {key: inner}, reversed(name.split(".")), value)


def variants(name: str, given: Mapping[str, Any], smoke: bool) -> list[Variant]:
    with at("experiments", name, "sweep"):
        axes = dict(sorted(_axes(given.get("sweep") or {}), key=lambda axis: axis[0]))
        if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
            raise PhysfeedError(f"makes {count:,} variants, and the limit is {MAX_VARIANTS:,}")
    found = []
    for chosen in product(*axes.values()):
        values = dict(zip(axes, chosen, strict=True))
        settings = reduce(merged, (_nested(*item) for item in values.items()), dict(given))
        with at("experiments", name):
            found.append(Variant(Experiment.model_validate(settings), values))
    return found[-1:] if smoke else found
