"""Finding one run of an experiment, and loading it without running any code from it."""

from pathlib import Path
from typing import Any

from physfeed.errors import PhysfeedError, nearest
from physfeed.files import read_json
from physfeed.models.saved import DESCRIPTION, load_critic, load_model
from physfeed.problems.base import Problem
from physfeed.problems.lookup import builtin_names, problem_class
from physfeed.surrogate import Surrogate

INDEX = "runs.json"


def _choose(folder: Path, seed: int | None, wanted: dict[str, Any]) -> dict[str, Any]:
    runs = read_json(folder / INDEX)
    choices = "\n".join(
        "  " + ", ".join(f"{k}={v!r}" for k, v in {"seed": run["seed"], **run["sweep"]}.items())
        for run in runs
    )
    swept = list(runs[0]["sweep"])
    for key, value in wanted.items():
        names = [name for name in swept if key in (name, name.rpartition(".")[2])]
        if len(names) != 1:
            raise PhysfeedError(
                f"'{key}' does not name one swept setting. {folder} has:\n{choices}"
            )
        runs = [run for run in runs if run["sweep"][names[0]] == value]
    if runs:
        seed = runs[0]["seed"] if seed is None else seed
    runs = [run for run in runs if run["seed"] == seed]
    if len(runs) != 1:
        raise PhysfeedError(f"{len(runs)} runs match. Choose one of those in {folder}:\n{choices}")
    return runs[0]


def _problem(stored: dict[str, Any], given: Problem | type[Problem] | str | None) -> Problem | None:
    if given is None and stored["problem"] in builtin_names():
        given = stored["problem"]
    if given is None:
        return None  # a stored path to a user's file is never imported
    if isinstance(given, str):
        given = problem_class(given)
    if stored["problem"] is None:
        raise PhysfeedError("the run was trained on a file with no problem, so none applies")
    problem = given if isinstance(given, Problem) else given.model_validate(stored["parameters"])
    if problem.model_dump(mode="json") != stored["parameters"]:
        raise PhysfeedError(f"the run was trained with {stored['parameters']}, not {problem}")
    return problem


def load(
    path: str | Path,
    seed: int | None = None,
    problem: Problem | type[Problem] | str | None = None,
    **sweep_values: Any,
) -> Surrogate:
    """Load one run of an experiment, such as 'results/runs/NAME'. It runs no code from there.

    `seed` defaults to the experiment's first. For a problem of your own, pass it as `problem`.
    """
    folder, label_errors = Path(path), {}
    if (folder / INDEX).is_file():
        chosen = _choose(folder, seed, sweep_values)
        folder, label_errors = folder / chosen["folder"], chosen["label_errors"]
    elif not (folder / DESCRIPTION).is_file():
        others = sorted(index.parent.name for index in folder.parent.glob(f"*/{INDEX}"))
        raise PhysfeedError(f"there is no trained run at {folder}. {nearest(folder.name, others)}")
    elif sweep_values:
        raise PhysfeedError(f"{folder} is a single run, so there is no sweep to choose from")
    model, description = load_model(folder)
    if seed not in (None, description["seed"]):
        raise PhysfeedError(f"{folder} is the run with seed {description['seed']}, not {seed}")
    found = _problem(description["dataset"], problem)
    return Surrogate(model, found, label_errors, load_critic(folder, model))
