"""Labelling pools of new inputs: with the model's own predictions, or the worst by the solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from physfeed.data.generate import as_stored, audit
from physfeed.data.spec import CHUNK_POINTS, Splits, chunk_samples
from physfeed.data.store import Store, StoreWriter
from physfeed.errors import PhysfeedError
from physfeed.feedback.estimate import distance
from physfeed.feedback.newton import solve
from physfeed.files import written_aside
from physfeed.models.network import Network
from physfeed.numerics.batches import convert, pieces, sample_count, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort
from physfeed.problems.running import STREAMS, SampleName, draw
from physfeed.training.config import PseudoLabels
from physfeed.training.ledger import Ledger, Round

# Evaluation solves this many of each round's pseudo-labels, to show their true error.
SPECIMEN_SAMPLES = 16
SPECIMENS = "pseudo_labels.safetensors"


@dataclass(frozen=True)
class Labeller:
    """Each round goes to a store in `work`, so a pool need not fit in memory."""

    model: Network
    store: Store
    grid: Grid
    settings: PseudoLabels
    effort: Effort
    seed: int
    ledger: Ledger
    work: Path

    @property
    def _offered(self) -> int:
        train = self.store.samples.train
        offered = self.settings.pool or train
        return min(offered, train) if self.store.spec.origin else offered

    def _name(self, index: int) -> SampleName:
        return self.seed, STREAMS["pool"], len(self.ledger.rounds), index

    def _pool(self) -> Iterator[Fields]:
        store, grid = self.store, self.grid
        for piece in pieces(range(self._offered), chunk_samples(grid)):
            if store.spec.origin:  # the problem's own sampler need not resemble the file
                stored = store.read(store.layout.inputs, piece)
                inputs = {name: store.grid.restrict(field, grid) for name, field in stored.items()}
            else:
                inputs = draw(store.spec.pde, grid, list(map(self._name, piece)))
            yield convert(convert(inputs, torch.float32), self.model.scaling.device)

    def _repaired(self, inputs: Fields) -> tuple[Fields, Tensor]:
        """u − δ, and ‖δ‖/‖u‖."""
        prediction, problem = self.model(inputs, self.grid), self.store.spec.pde
        repaired = self.ledger.corrected(problem, inputs | prediction, self.grid, self.effort).value
        return repaired, distance(self.model.layout, prediction, repaired)

    def _own(self) -> Iterator[Fields]:
        for inputs in self._pool():
            if self.settings.correct:
                repaired, estimate = self._repaired(inputs)
                yield select(inputs | repaired, estimate <= self.settings.accept)
            else:
                yield inputs | self.model(inputs, self.grid)

    def _solved(self) -> Iterator[Fields]:
        """Earlier rounds' labels, then new ones. An untrained model has no say in the first."""
        spec, chosen, done = self.store.spec, list(range(self.settings.solve)), self.ledger.rounds
        if done:
            earlier, count = self.labelled(len(done) - 1)
            yield from earlier.blocks([*spec.layout.inputs, *spec.layout.outputs], range(count))
        if done and self.settings.choose == "worst":
            estimates = torch.cat([self._repaired(inputs)[1] for inputs in self._pool()])
            chosen = estimates.topk(self.settings.solve).indices.tolist()
        for piece in pieces(range(len(chosen)), max(1, CHUNK_POINTS // spec.solver_grid.size)):
            names = [self._name(chosen[place]) for place in piece]
            fields = draw(spec.pde, spec.solver_grid, names)
            fields |= solve(spec.pde, fields, spec.solver_grid)
            for check, found in audit(spec.pde, fields, spec.solver_grid).items():
                if not (found.violation <= found.limit).all():
                    raise PhysfeedError(
                        f"a label solved during training fails '{check}': value "
                        f"{found.violation.max():.3g}, limit {found.limit:.3g}. Raise solve_grid."
                    )
            yield as_stored(spec, names, fields)

    def _path(self, number: int) -> Path:
        return self.work / f"round-{number}.zarr"

    @torch.no_grad()
    def _label(self, number: int) -> Round:
        most, accepted = (number + 1) * self.settings.solve or self._offered, 0
        samples = Splits(train=most, val=0, test=0)
        spec = self.store.spec.changed(grid=self.grid.points, samples=samples)
        with written_aside(self._path(number)) as scratch:
            writer = StoreWriter(scratch, spec)
            for kept in self._solved() if self.settings.solve else self._own():
                if count := sample_count(kept):
                    place = range(accepted, accepted + count)
                    writer.write(place, convert(kept, torch.device("cpu")), {})
                    accepted += count
            writer.describe()
        return Round(offered=self._offered, accepted=accepted)

    def labelled(self, number: int) -> tuple[Store, int]:
        """A round's store, and how many samples at its front are labelled. Made on demand."""
        if len(self.ledger.rounds) == number:
            self.ledger.rounds.append(self._label(number))
        return Store(self._path(number)), self.ledger.rounds[number].accepted

    def specimens(self) -> Fields:
        """A few of each round's pseudo-labels with their inputs, named 'ROUND:FIELD'."""
        layout = self.store.layout
        kept: Fields = {}
        for number in range(0 if self.settings.solve else len(self.ledger.rounds)):
            store, count = self.labelled(number)
            if samples := range(min(count, SPECIMEN_SAMPLES)):
                fields = store.read([*layout.inputs, *layout.outputs], samples)
                kept |= {f"{number}:{name}": field for name, field in fields.items()}
        return kept
