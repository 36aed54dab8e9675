"""`init_from`: which run another starts from, and the model that it takes over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from physfeed.errors import PhysfeedError, nearest
from physfeed.numerics.grid import Grid
from physfeed.study.config import Experiment, merged
from physfeed.study.tasks import Task

SHAPING = ("kind", "width", "layers", "rank", "channel_mlp", "one_step", "raw_coordinates")


@dataclass(frozen=True)
class Trained:
    experiment: Experiment
    sweep: Mapping[str, Any]
    seed: int
    grid: Grid
    fit: Task


def source_name(init_from: Any, experiments: Mapping[str, Any]) -> str:
    name = init_from.get("experiment") if isinstance(init_from, Mapping) else init_from
    if not isinstance(name, str) or name not in experiments:
        raise PhysfeedError(f"there is no experiment {name!r}. {nearest(name, experiments)}")
    return name


def with_source_model(
    name: str, experiments: Mapping[str, Mapping[str, Any]], chain: Sequence[str] = ()
) -> dict[str, Any]:
    """An experiment as written, with the `model` settings that it leaves to its source."""
    if name in chain:
        raise PhysfeedError(f"these start from one another: {' -> '.join([*chain, name])}")
    given = {key: value for key, value in experiments[name].items() if value is not None}
    if "init_from" not in given:
        return given
    source = source_name(given["init_from"], experiments)
    lent = with_source_model(source, experiments, [*chain, name]).get("model", {})
    return merged({"model": lent}, given)


def choose(
    runs: Sequence[Trained], experiment: Experiment, seed: int, grid: Grid, smoke: bool
) -> Trained:
    """The run with this seed, or the only seed that there is. A smoke run has no sweep left."""
    wanted = experiment.init_from if isinstance(experiment.init_from, Mapping) else {}
    values = {key: value for key, value in wanted.items() if key != "experiment" and not smoke}
    found = [run for run in runs if values.items() <= run.sweep.items()]
    if len({run.seed for run in found}) > 1:
        found = [run for run in found if run.seed == seed]
    if len(found) != 1:
        choices = "; ".join(f"{dict(run.sweep) | {'seed': run.seed}}" for run in runs[:12])
        raise PhysfeedError(f"{len(found)} runs match for seed {seed}. There are: {choices}")
    ours, theirs = experiment.model, found[0].experiment.model
    for name in (*SHAPING, "modes"):
        if getattr(ours, name) != getattr(theirs, name):
            raise PhysfeedError(
                f"model.{name} is {getattr(ours, name)} here and {getattr(theirs, name)} there"
            )
    if len(ours.grid_seen(grid).axes) != len(theirs.grid_seen(found[0].grid).axes):
        raise PhysfeedError("the two datasets differ in their number of axes")
    return found[0]
