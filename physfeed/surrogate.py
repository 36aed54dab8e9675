"""A trained run, ready to predict on any grid and to say how wrong each prediction is."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from physfeed.data.labelled import LabelledInputs
from physfeed.errors import PhysfeedError, nearest
from physfeed.feedback.estimate import Assessment, assess, meets, refine
from physfeed.files import read_json
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.models.saved import DESCRIPTION, load_model
from physfeed.numerics.batches import convert, pieces, relative_l2
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.lookup import builtin_names, problem_class
from physfeed.problems.running import draw
from physfeed.progress import Progress
from physfeed.training.fine_tuning import fine_tune

INDEX = "runs.json"
BLOCK_POINTS = 2**17
MEASURED_AGAINST = "relative L2 against the solution of the discrete equations on this grid"


class Surrogate:
    def __init__(
        self, model: Network, problem: Problem | None, label_errors: dict[str, float] | None = None
    ) -> None:
        self.model, self.problem = model, problem
        self.label_errors = label_errors or {}
        """By grid, such as '65x65': how far that grid's own solution is from the true one."""

    def to(self, device: str | torch.device) -> "Surrogate":
        self.model.to(device)
        return self

    def _require_problem(self, purpose: str) -> Problem:
        if self.problem is None:
            raise PhysfeedError(f"{purpose} needs the equations: pass problem= to physfeed.load")
        return self.problem

    def _predict_block(self, inputs: Fields, grid: Grid, tolerance: float | None) -> Fields:
        outputs = self.model(convert(inputs, torch.float32), grid)
        if self.problem is None:
            return outputs
        if self.problem.single_instance:
            own = convert(draw(self.problem, grid, [(0, 0, 0)]), self.model.scaling.device)
            if any((relative_l2(inputs[n], field) > 1e-5).any() for n, field in own.items()):
                raise PhysfeedError("a pinn knows only its problem's own inputs, and these differ")
        found: Assessment
        if tolerance is None:
            found = assess(self.problem, inputs | outputs, grid)
        else:
            outputs, found = refine(self.problem, inputs | outputs, grid, tolerance)
            outputs["met"] = meets(found, tolerance)
        bound = {} if found.bound is None else {"error_bound": found.bound}
        return outputs | {"error_estimate": found.estimate} | bound

    @torch.no_grad()
    def predict(self, dataset: xr.Dataset, tolerance: float | None = None) -> xr.Dataset:
        """The outputs for a dataset's inputs, on its grid, with `error_estimate` for each sample.

        With `tolerance`, samples are refined by the equations until their error is below it.
        """
        if tolerance is not None:
            self._require_problem("a tolerance")
            if not 0 < tolerance < math.inf:
                raise PhysfeedError(f"tolerance must be a positive number, not {tolerance}")
        given = LabelledInputs(dataset, self.model.layout, self.model.grid)
        if self.problem is not None:
            given.require_parameters(self.problem.model_dump(mode="json"))
        arrays: dict[str, np.ndarray] = {"error_estimate": np.full(given.count, np.nan)}
        for piece in pieces(range(given.count), max(1, BLOCK_POINTS // given.grid.size)):
            inputs = convert(given.read(piece), self.model.scaling.device)
            block = self._predict_block(inputs, given.grid, tolerance)
            if not (met := block.pop("met", torch.ones(1, dtype=torch.bool))).all():
                first = int(met.int().argmin())
                raise PhysfeedError(
                    f"sample {piece[first]} cannot be refined to {tolerance:g}: its error estimate "
                    f"ends at {float(block['error_estimate'][first]):.2g}. Loosen the tolerance, "
                    "or check that its inputs are physical."
                )
            for name, field in block.items():
                values = field.cpu().numpy()
                if name not in arrays:
                    arrays[name] = np.empty((given.count, *values.shape[1:]), values.dtype)
                arrays[name][piece.start : piece.stop] = values
        result = given.labelled(arrays)
        self._annotate(result, given.grid)
        return result

    def _annotate(self, result: xr.Dataset, grid: Grid) -> None:
        for name in {"error_estimate", "error_bound"} & set(map(str, result)):
            result[name].attrs["description"] = MEASURED_AGAINST
        if result["error_estimate"].isnull().any():
            result["error_estimate"].attrs["nan_reason"] = (
                "the corrections did not converge, so treat the prediction as wrong"
                if self.problem is not None
                else "there are no equations: pass problem= to physfeed.load"
            )
        if str(grid) in self.label_errors:
            result.attrs["label_error"] = self.label_errors[str(grid)]

    def fine_tune(
        self, dataset: xr.Dataset, steps: int = 100, lr: float = 1e-3, anchor: float = 0.1
    ) -> "Surrogate":
        """A copy trained on the residual of these inputs alone, held near this one by `anchor`."""
        problem = self._require_problem("fine-tuning")
        given = LabelledInputs(dataset, self.model.layout, self.model.grid)
        given.require_parameters(problem.model_dump(mode="json"))
        tuned = fine_tune(self.model, problem, given, steps, lr, anchor, Progress("fine-tuning"))
        return Surrogate(tuned, problem, self.label_errors)

    def to_neuralop(self) -> Operator:
        """The stock `neuralop.models.FNO` as `.core`, between `.encode` and `.decode`."""
        if not isinstance(self.model, Operator):
            raise PhysfeedError(f"neuraloperator has no '{self.model.settings.kind}' to give")
        return self.model.to_neuralop()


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
    return Surrogate(model, _problem(description["dataset"], problem), label_errors)
