"""Setting up the loop for one run: the model, its scales, and each stage's batches."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import nn

from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.models.kinds import build
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.numerics.batches import convert
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.progress import Progress
from physfeed.training.advancing import loss_is_below, needs_more_modes
from physfeed.training.balance import Weighting
from physfeed.training.collocation import Collocation
from physfeed.training.config import Physics, PseudoLabels, Training
from physfeed.training.ledger import Ledger
from physfeed.training.loop import Loop, Objective, Optimizer, Phase
from physfeed.training.objective import OperatorObjective, Part
from physfeed.training.optimizer import Soap
from physfeed.training.pseudo_labels import SPECIMENS, Labeller
from physfeed.training.schedule import physics_grid, plan_labels, stage_ends, stages_of
from physfeed.training.second_order import Lbfgs, LevenbergMarquardt
from physfeed.training.sources import Shuffled, Source, fresh, redrawn
from physfeed.training.transfer import Mixture, Sibling, take_weights
from physfeed.training.validation import EFFORT, Validation, starts_in_bfloat16

CALIBRATION_SAMPLES = 32


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise PhysfeedError("device is 'cuda', but torch finds no CUDA device here")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Run:
    """Trains for `target`, through one dataset a stage. `work` holds what a resume needs.

    `start` is the run to take weights from, and `mixed` the datasets of `training.mix`.
    """

    def __init__(
        self,
        training: Training,
        seed: int,
        target: Path,
        staged: Sequence[Path],
        work: Path,
        start: Path | None = None,
        mixed: Sequence[Path] = (),
    ) -> None:
        self._training, self._seed, self._work = training, seed, work
        self._target = Store(target)
        stores = {path: Store(path) for path in staged}
        self._stores = [stores[path] for path in staged]
        self._stages = stages_of(training, self._target.spec)
        self.labels = plan_labels(training, [s.spec for s in self._stores], self._target.spec)
        self._labelled = dict(zip(stores, self.labels.train, strict=True))

        grids = [self._target.grid, physics_grid(training, self._target.grid)]
        finest = grids[0].with_points({n: max(g[n].points for g in grids) for n in grids[0].names})
        # A model that is trained on a finer grid than its labels' is validated there too.
        finer = grids[1].contains(grids[0]) and not self._target.spec.origin
        self._validation_grid = grids[1] if finer else grids[0]
        device = choose_device(training.device)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.model = build(self._target.layout, finest, training.model).to(device)
            self._siblings = [Sibling(self.model, Store(path)) for path in mixed]
        self._calibrated = start is not None and take_weights(self.model, start)
        self._single = training.model.kind == "pinn"
        if training.precision == "float64" or (self._single and training.precision == "auto"):
            self.model.double()
        self.ledger = Ledger(bfloat16=starts_in_bfloat16(training, device))
        self._physics = training.active_physics or Physics()
        self._weighting = Weighting(self._physics, self.ledger, seed)
        self._pseudo = training.pseudo_labels or PseudoLabels()
        effort = self._physics.effort
        self.labeller = Labeller(
            self.model, self._target, grids[1], self._pseudo, effort, seed, self.ledger, work
        )

    @property
    def labels_read(self) -> int:
        others = sum(sibling.store.samples.train for sibling in self._siblings)
        return self.labels.total + self._pseudo.solve * len(self.ledger.rounds) + others

    def attachments(self) -> dict[str, Fields]:
        """Tensors to keep beside the model, by file name."""
        kept = self.labeller.specimens()
        return {SPECIMENS: kept} if kept else {}

    def _calibration_frames(self, fields: Fields, grid: Grid) -> tuple[Fields, Grid]:
        return fields, grid

    def _calibrate(self) -> None:
        """Scales come from labels that training reads anyway, or else from δ."""
        store = self._stores[-1]
        layout, labelled = store.layout, self._labelled[store.path]
        count = min(CALIBRATION_SAMPLES, store.chunk, labelled or store.samples.train or 1)
        fields = store.read([*layout.inputs, *(layout.outputs if labelled else ())], range(count))
        fields, grid = self._calibration_frames(fields, store.grid)
        if not labelled:
            fields |= layout.first_guess(fields, grid)
        # For a single instance δ could give the answer away, and a start has the scale anyway.
        if not labelled and not (self._single and store.grid.transient):
            fields |= self.ledger.corrected(store.spec.pde, fields, grid, EFFORT).value
        self.model.calibrate(convert(fields, self.model.scaling.device), grid)

    def _inputs(self, store: Store, spec: DatasetSpec, grid: Grid, batch: int) -> Source:
        if self._single:
            return fresh(spec.pde, grid, 1, self._seed, self.model.scaling.dtype)
        if self._physics.stored_inputs(spec.origin is not None):
            count = store.samples.train
            return Shuffled(store, store.layout.inputs, count, grid, batch, self._seed + 1)
        return fresh(spec.pde, grid, batch, self._seed)

    def _unlabelled_part(self, index: int, spec: DatasetSpec, grid: Grid, batch: int) -> Part:
        # The model labels nothing before it has had a round of training. The solver can.
        number = index - (not self._pseudo.solve)
        if self._training.method == "pseudo_label" and number >= 0:
            pool, count = self.labeller.labelled(number)
            if count:
                names = [*spec.layout.inputs, *spec.layout.outputs]
                labelled = Shuffled(pool, names, count, grid, batch, self._seed)
                physics = not self._pseudo.solve or self._training.physics is not None
                return Part(labelled, grid, "pseudo_labels", physics)
        return Part(self._inputs(self._stores[index], spec, grid, batch), grid, None, physics=True)

    def _collocation(self, store: Store, spec: DatasetSpec, *stream: int) -> Collocation:
        grid, training = self.model.grid, self._training
        return Collocation(
            spec.pde,
            grid,
            self._inputs(store, spec, grid, training.batch),
            self._physics,
            self._weighting,
            training.model.raw_coordinates,
            self.model.scaling,
            (self._seed, *stream),
        )

    def _limit_modes(self, index: int) -> None:
        training, stage = self._training, self._stages[index]
        if training.method == "curriculum" and isinstance(self.model, Operator):
            grown = training.active_growth and self.ledger.modes
            self.ledger.modes = stage.modes or grown or training.model.modes
            self.model.limit_modes(self.ledger.modes)

    def _enter(self, index: int) -> Objective:
        training, store, stage = self._training, self._stores[index], self._stages[index]
        physics, labelled = training.active_physics, self._labelled[store.path]
        spec, grid = (
            store.spec.with_parameters(stage.parameters),
            store.grid.with_points(stage.grid),
        )
        if self._physics.residual == "autodiff":
            return self._collocation(store, spec, 0, index)
        self._limit_modes(index)
        apart = physics is not None and physics.inputs != "labelled"
        # Labelled and unlabelled samples share a step, so that methods cost the same.
        batch = max(1, training.batch // 2) if apart and labelled else training.batch
        batch = max(1, batch // (1 + len(self._siblings)))
        parts, fine = [], physics_grid(training, grid)
        if labelled:
            names = [*store.layout.inputs, *store.layout.outputs]
            source = Shuffled(store, names, labelled, grid, batch, self._seed)
            if fine != grid and fine.contains(grid) and not spec.origin:

                def finer(step: int) -> Fields:
                    return redrawn(source(step), spec, fine)

                # Labels say nothing of the points between theirs, so the residual counts here too.
                parts.append(Part(finer, fine, "data", True, grid, stage.outputs))
            else:
                shared = physics is not None and not apart
                parts.append(Part(source, grid, "data", shared, outputs=stage.outputs))
        if apart:
            parts.append(self._unlabelled_part(index, spec, fine, batch))
        objective = self._objective(spec.pde if physics else None, parts)
        others = [self._objective(None, [s.part(batch, self._seed)]) for s in self._siblings]
        return Mixture([objective, *others]) if others else objective

    def _objective(self, problem: Problem | None, parts: Sequence[Part]) -> Objective:
        slope_weight = self._training.slope_weight
        return OperatorObjective(
            problem, parts, self._physics, self.ledger, self._weighting, slope_weight
        )

    def _finished(self, index: int) -> bool:
        growth, until, last = (
            self._training.active_growth,
            self._stages[index].until,
            len(self._stages) - 1,
        )
        if growth and index < last - 1 and isinstance(self.model, Operator):
            return needs_more_modes(growth, self.model, self.ledger)
        return until is not None and index < last and loss_is_below(until, self.ledger)

    def _optimizer(self, models: Sequence[Network]) -> Optimizer:
        name = self._training.chosen_optimizer
        if name in ("soap", "adam"):
            matrices = {k: v for m in models for k, v in m.channel_maps().items() if name == "soap"}
            return Soap(
                [p for p in nn.ModuleList(models).parameters() if p.requires_grad], matrices
            )
        return Lbfgs() if name == "lbfgs" else LevenbergMarquardt()

    def _validation(self) -> Callable[[], float]:
        target, adapt = self._target, self._training.precision == "auto"
        if not self._single:
            return Validation(
                self.model, target, self.labels.val, self._validation_grid, self.ledger, adapt
            )
        # A single instance has no other samples, so it is checked at other points.
        other = self._collocation(target, target.spec, 1)
        places = other.batch(0)
        return lambda: math.sqrt(sum(t.item() for t in other.terms(self.model, places).values()))

    def _carried(self) -> Fields:
        return {}

    def train(self, progress: Progress) -> None:
        started, training = time.perf_counter(), self._training
        if not self._calibrated:
            self._calibrate()
        models = [self.model, *(sibling.model for sibling in self._siblings)]
        loop = Loop(
            nn.ModuleList(models) if self._siblings else self.model,
            self._optimizer(models),
            training.peak_rate,
            self._validation(),
            self.ledger,
            progress,
            self._work / "checkpoint.safetensors",
            self._carried(),
        )
        self.ledger.seconds = time.perf_counter() - started
        loop.resume()
        loop.run(
            [
                Phase(end, partial(self._enter, index), partial(self._finished, index))
                for index, end in enumerate(stage_ends(self._stages, training.steps))
            ]
        )
