"""A trained run, ready to predict on any grid and to say how wrong each prediction is."""

import math
from collections.abc import Callable
from functools import partial
from typing import get_args

import numpy as np
import torch
import xarray as xr

from physfeed.data.labelled import LabelledInputs
from physfeed.errors import PhysfeedError
from physfeed.feedback.estimate import Assessment, assess, meets, refine
from physfeed.models.config import Pick
from physfeed.models.critic import Critic
from physfeed.models.diffusion import Diffusion
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.models.search import Search
from physfeed.models.stepper import Stepper
from physfeed.numerics.batches import convert, pieces, relative_l2, split
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.running import draw
from physfeed.problems.windows import duration_parameters, window_grid
from physfeed.progress import Progress
from physfeed.training.fine_tuning import fine_tune
from physfeed.training.sources import generator_for

BLOCK_POINTS, MAX_DRAWN_POINTS = 2**17, 2**28
MEASURED_AGAINST = "relative L2 against the solution of the discrete equations on this grid"


class Surrogate:
    def __init__(
        self,
        model: Network,
        problem: Problem | None,
        label_errors: dict[str, float] | None = None,
        critic: Critic | None = None,
    ) -> None:
        self.model, self.problem, self.critic = model, problem, critic
        self.label_errors = label_errors or {}
        """By grid, such as '65x65': how far that grid's own solution is from the true one."""

    def to(self, device: str | torch.device) -> "Surrogate":
        self.model.to(device)
        self.critic = self.critic and self.critic.to(device)
        return self

    def _require_problem(self, purpose: str) -> Problem:
        if self.problem is None:
            raise PhysfeedError(f"{purpose} needs the equations: pass problem= to physfeed.load")
        return self.problem

    def _assessed(
        self, inputs: Fields, outputs: Fields, grid: Grid, tolerance: float | None
    ) -> Fields:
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

    def _given(self, dataset: xr.Dataset) -> LabelledInputs:
        model, grid = self.model, self.model.grid
        parameters = self.problem.model_dump(mode="json") if self.problem else {}
        if isinstance(model, Stepper) and isinstance(dataset, xr.Dataset):
            grid = window_grid(grid, dataset.sizes.get("t", grid["t"].points) - 1)
            if self.problem is not None:
                free = duration_parameters(self.problem)
                parameters = {name: value for name, value in parameters.items() if name not in free}
        given = LabelledInputs(dataset, model.layout, grid)
        given.require_parameters(parameters)
        return given

    def predict(self, dataset: xr.Dataset, tolerance: float | None = None) -> xr.Dataset:
        """The outputs for a dataset's inputs, on its grid, with `error_estimate` for each sample.

        With `tolerance`, samples are refined by the equations until their error is below it.
        """
        return self._predicted(dataset, self.model, tolerance)

    def rollout(
        self,
        dataset: xr.Dataset,
        steps: int,
        candidates: int = 0,
        pick: Pick = "estimate",
        seed: int = 0,
    ) -> xr.Dataset:
        """A one-step model's prediction over any number of steps.

        With `candidates`, dropout stays on, and each step keeps the best of that many by `pick`.
        """
        model = self.model
        if not isinstance(model, Stepper):
            raise PhysfeedError("only a model with one_step rolls out; call predict() instead")
        if steps < 2 or candidates < 0 or pick == "oracle" or pick not in get_args(Pick):
            picks = ", ".join(name for name in get_args(Pick) if name != "oracle")
            raise PhysfeedError(
                f"it takes 2 or more steps, 0 or more candidates, and one of {picks}"
            )
        if candidates and not model.settings.dropout:
            raise PhysfeedError("candidates need a model that was trained with dropout")
        if isinstance(dataset, xr.Dataset):
            if not any("t" in model.layout.axes_of(name) for name in model.layout.inputs):
                times = window_grid(model.grid, steps)["t"].coordinates.numpy()
                dataset = dataset.drop_dims("t", errors="ignore").assign_coords(t=times)
            if dataset.sizes.get("t", 0) <= steps:
                raise PhysfeedError(f"an input varies in time, so it needs {steps + 1} frames")
            dataset = dataset.isel(t=slice(steps + 1))
        if not candidates:
            return self.predict(dataset)
        search = Search(model, pick, candidates, self.problem, self.critic)
        return self._predicted(dataset, partial(search, rng=generator_for(seed)), None, candidates)

    @torch.no_grad()
    def sample(self, count: int, seed: int = 0) -> xr.Dataset:
        """Inputs and outputs from a diffusion model, with each output's `error_estimate`."""
        model = self.model
        if not isinstance(model, Diffusion):
            raise PhysfeedError("only a diffusion model draws samples; call predict() instead")
        if not 1 <= count <= MAX_DRAWN_POINTS // model.grid.size:
            raise PhysfeedError(f"count must be from 1 to {MAX_DRAWN_POINTS // model.grid.size:,}")
        drawn, dims = model.draw(generator_for(seed), count), ("sample", *model.grid.names)
        inputs = xr.Dataset(
            {
                name: (dims, drawn[name].cpu().numpy(), {"units": quantity.unit})
                for name, quantity in model.layout.inputs.items()
            }
        )
        outputs = {name: drawn[name] for name in model.layout.outputs}
        blocks = split(outputs, model.grid.size, BLOCK_POINTS)
        return self._predicted(inputs, lambda given, grid: next(blocks), None).assign(inputs)

    @torch.no_grad()
    def _predicted(
        self,
        dataset: xr.Dataset,
        network: Callable[[Fields, Grid], Fields],
        tolerance: float | None,
        copies: int = 1,
    ) -> xr.Dataset:
        if tolerance is not None:
            self._require_problem("a tolerance")
            if not 0 < tolerance < math.inf:
                raise PhysfeedError(f"tolerance must be a positive number, not {tolerance}")
        given = self._given(dataset)
        # A rollout's network holds one frame of each candidate at a time.
        held = max(copies * self.model.settings.grid_seen(given.grid).size, given.grid.size // 16)
        arrays: dict[str, np.ndarray] = {"error_estimate": np.full(given.count, np.nan)}
        for piece in pieces(range(given.count), max(1, BLOCK_POINTS // held)):
            inputs = convert(given.read(piece), self.model.scaling.device)
            outputs = network(convert(inputs, torch.float32), given.grid)
            block = self._assessed(inputs, outputs, given.grid, tolerance)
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
        given = self._given(dataset)
        tuned = fine_tune(self.model, problem, given, steps, lr, anchor, Progress("fine-tuning"))
        return Surrogate(tuned, problem, self.label_errors)

    def to_neuralop(self) -> Operator:
        """The stock `neuralop.models.FNO` as `.core`, between `.encode` and `.decode`."""
        if not isinstance(self.model, Operator):
            raise PhysfeedError("neuraloperator has only an fno or tfno of whole fields to give")
        return self.model.to_neuralop()
