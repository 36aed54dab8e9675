"""Setting up the loop for one run: the model, its scales, and each stage's batches."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.feedback.correction import corrected
from physfeed.models.operator import Operator
from physfeed.numerics.batches import convert, sample_count
from physfeed.numerics.grid import Fields, Grid
from physfeed.progress import Progress
from physfeed.training.config import Physics, PseudoLabels, Training
from physfeed.training.ledger import Ledger
from physfeed.training.loop import Loop, Phase
from physfeed.training.objective import OperatorObjective, Part
from physfeed.training.optimizer import Soap
from physfeed.training.pseudo_labels import label_pool
from physfeed.training.schedule import physics_grid, plan_labels, stage_ends, stages_of
from physfeed.training.sources import Shuffled, fresh, redrawn
from physfeed.training.validation import EFFORT, Validation, starts_in_bfloat16

CALIBRATION_SAMPLES = 32


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise PhysfeedError("device is 'cuda', but torch finds no CUDA device here")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Run:
    """Trains for `target`, through one dataset a stage. `work` holds what a resume needs."""

    def __init__(
        self, training: Training, seed: int, target: Path, staged: Sequence[Path], work: Path
    ) -> None:
        self._training, self._seed, self._work = training, seed, work
        self._target = Store(target)
        stores = {path: Store(path) for path in staged}
        self._stores = [stores[path] for path in staged]
        self._stages = stages_of(training, self._target.grid)
        self.labels = plan_labels(
            training, [store.samples for store in stores.values()], self._target.spec
        )
        self._labelled = dict(zip(stores, self.labels.train, strict=True))

        grids = [self._target.grid, physics_grid(training, self._target.grid)]
        finest = grids[0].with_points({n: max(g[n].points for g in grids) for n in grids[0].names})
        # A model that is trained on a finer grid than its labels' is validated there too.
        finer = grids[1].contains(grids[0]) and not self._target.spec.origin
        self._validation_grid = grids[1] if finer else grids[0]
        device = choose_device(training.device)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.model = Operator(self._target.layout, finest, training.model).to(device)
        self.ledger = Ledger(bfloat16=starts_in_bfloat16(training, device))

    def _calibrate(self) -> None:
        """Scales come from labels that training reads anyway, or else from δ."""
        store = self._stores[-1]
        layout, labelled = store.layout, self._labelled[store.path]
        samples = range(min(CALIBRATION_SAMPLES, store.chunk, labelled or store.samples.train))
        fields = store.read([*layout.inputs, *(layout.outputs if labelled else ())], samples)
        if not labelled:
            guess = layout.first_guess(fields, store.grid)
            rough = corrected(store.spec.pde, fields | guess, store.grid, EFFORT)
            self.ledger.correction_iterations += rough.iterations * sample_count(fields)
            fields |= rough.value
        self.model.calibrate(convert(fields, self.model.scaling.device), store.grid)

    def _unlabelled_part(self, index: int, grid: Grid, physics: Physics, batch: int) -> Part:
        store, training = self._stores[index], self._training
        if training.method == "pseudo_label" and index:
            pool = self._work / f"round-{index}.zarr"
            if len(self.ledger.rounds) < index:
                settings = training.pseudo_labels or PseudoLabels()
                done = label_pool(
                    self.model,
                    store,
                    grid,
                    settings,
                    physics.effort,
                    self._seed,
                    self.ledger,
                    pool,
                )
                self.ledger.rounds.append(done)
            if accepted := self.ledger.rounds[-1].accepted:
                names = [*store.layout.inputs, *store.layout.outputs]
                labelled = Shuffled(Store(pool), names, accepted, grid, batch, self._seed)
                return Part(labelled, grid, "pseudo_labels", physics=True)
        if physics.stored_inputs(store.spec.origin is not None):
            count = store.samples.train
            stored = Shuffled(store, store.layout.inputs, count, grid, batch, self._seed + 1)
            return Part(stored, grid, None, physics=True)
        return Part(fresh(store.spec.pde, grid, batch, self._seed), grid, None, physics=True)

    def _enter(self, index: int) -> OperatorObjective:
        training, store, stage = self._training, self._stores[index], self._stages[index]
        physics, labelled = training.active_physics, self._labelled[store.path]
        grid = store.grid.with_points(stage.grid)
        if training.method == "curriculum":
            self.model.limit_modes(stage.modes or training.model.modes)
        apart = physics is not None and physics.inputs != "labelled"
        # Labelled and unlabelled samples share a step, so that methods cost the same.
        batch = max(1, training.batch // 2) if apart and labelled else training.batch
        parts, fine = [], physics_grid(training, grid)
        if labelled:
            names = [*store.layout.inputs, *store.layout.outputs]
            source = Shuffled(store, names, labelled, grid, batch, self._seed)
            if fine != grid and fine.contains(grid) and not store.spec.origin:

                def finer(step: int) -> Fields:
                    return redrawn(source(step), store.spec, fine)

                parts.append(Part(finer, fine, "data", physics=False, label_grid=grid))
            else:
                parts.append(Part(source, grid, "data", physics=physics is not None and not apart))
        if physics and apart:
            parts.append(self._unlabelled_part(index, fine, physics, batch))
        return OperatorObjective(store.spec, parts, physics or Physics(), self.ledger, self._seed)

    def train(self, progress: Progress) -> None:
        started, training, target = time.perf_counter(), self._training, self._target
        matrices = self.model.core.channel_maps() if training.optimizer == "soap" else {}
        optimizer = Soap(list(self.model.parameters()), matrices)
        self._calibrate()
        self.ledger.seconds = time.perf_counter() - started
        validation = Validation(
            self.model,
            target,
            self.labels.val,
            self._validation_grid,
            self.ledger,
            training.precision == "auto",
        )
        checkpoint = self._work / "checkpoint.safetensors"
        loop = Loop(
            self.model, optimizer, training.lr, validation, self.ledger, progress, checkpoint
        )
        loop.resume()
        ends = stage_ends(self._stages, training.steps)
        loop.run([Phase(end, partial(self._enter, index)) for index, end in enumerate(ends)])
