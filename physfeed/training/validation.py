"""The figure that a checkpoint is chosen by, and the choice of precision that rests on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from physfeed.data.store import Store
from physfeed.feedback.estimate import distance
from physfeed.models.network import Network
from physfeed.numerics.batches import convert, pieces, select, split
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort
from physfeed.problems.windows import cut, window_grid
from physfeed.training.config import Training
from physfeed.training.ledger import Ledger
from physfeed.training.sources import INDEX, redrawn

UNLABELLED_SAMPLES = 32
EFFORT = Effort(iterations=100, tolerance=0.03)
BLOCK_POINTS = 2**19
# Rounding and error add in quadrature, so at this share rounding adds 3%.
ROUNDING_SHARE = 0.25


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def starts_in_bfloat16(training: Training, device: torch.device) -> bool:
    if training.precision != "auto":
        return training.precision == "bfloat16"
    physics = training.active_physics
    if physics and physics.weight and physics.residual == "plain":
        return False  # derivatives would magnify the rounding
    return training.model.spectral and has_fast_bfloat16(device)


@dataclass(frozen=True)
class Validation:
    """Relative L2 on the val split: against its first `labels` labels, or with none, ‖δ‖."""

    model: Network
    store: Store
    labels: int
    grid: Grid
    """The store's, or a finer one that its inputs are drawn on again."""
    ledger: Ledger
    adapt_precision: bool
    steps: int | None = None
    """For a one-step model, the length of the rollouts that are judged."""

    @property
    def _judged(self) -> Grid:
        return window_grid(self.grid, self.steps) if self.steps else self.grid

    def _blocks(self) -> Iterator[Fields]:
        store, layout = self.store, self.store.layout
        names = [*layout.inputs, *(layout.outputs if self.labels else ())]
        samples = store.samples.ranges["val"][: self.labels or UNLABELLED_SAMPLES]
        for piece in pieces(samples, store.chunk):
            stored = store.read(names, piece) | {INDEX: torch.arange(piece.start, piece.stop)}
            for fields in split(stored, self.grid.size, BLOCK_POINTS):
                if self.grid != store.grid:
                    fields = redrawn(fields, store.spec, self.grid)
                if self.steps:
                    fields = cut(fields, 0, self.steps)
                yield convert(fields, self.model.scaling.device)

    def _errors(self, fields: Fields, prediction: Fields) -> torch.Tensor:
        layout, grid = self.store.layout, self._judged
        if self.labels:
            at_labels = {n: self.grid.restrict(f, self.store.grid) for n, f in prediction.items()}
            return distance(layout, at_labels, fields)
        target = self.ledger.corrected(self.store.spec.pde, fields | prediction, grid, EFFORT).value
        return distance(layout, prediction, target)

    @torch.no_grad()
    def __call__(self) -> float:
        errors: list[torch.Tensor] = []
        rounding = 0.0
        for fields in self._blocks():
            prediction = self.model(fields, self._judged)
            if self.adapt_precision and self.ledger.bfloat16 and not errors:
                rough = self.model(select(fields, slice(8)), self._judged, torch.bfloat16)
                rounding = float(
                    distance(self.store.layout, rough, select(prediction, slice(8))).mean()
                )
            errors.append(self._errors(fields, prediction))
        error = float(torch.cat(errors).mean())
        if rounding > ROUNDING_SHARE * error:
            self.ledger.bfloat16 = False
        return error
