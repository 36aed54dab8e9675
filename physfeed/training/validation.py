"""The figure that a checkpoint is chosen by, and the choice of precision that rests on it."""

from dataclasses import dataclass

import torch

from physfeed.data.store import Store
from physfeed.feedback.correction import corrected
from physfeed.feedback.estimate import distance
from physfeed.models.operator import Operator
from physfeed.numerics.batches import convert, sample_count, select, split
from physfeed.numerics.grid import Fields
from physfeed.numerics.krylov import Effort
from physfeed.training.config import Training
from physfeed.training.ledger import Ledger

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
    return has_fast_bfloat16(device)


@dataclass(frozen=True)
class Validation:
    """Relative L2 on the val split: against its first `labels` labels, or with none, ‖δ‖."""

    model: Operator
    store: Store
    labels: int
    ledger: Ledger
    adapt_precision: bool

    def _reference(self, fields: Fields, prediction: Fields) -> Fields:
        if self.labels:
            return fields
        target = corrected(self.store.spec.pde, fields | prediction, self.store.grid, EFFORT)
        self.ledger.correction_iterations += target.iterations * sample_count(fields)
        return target.value

    @torch.no_grad()
    def __call__(self) -> float:
        layout, grid = self.store.layout, self.store.grid
        names = [*layout.inputs, *(layout.outputs if self.labels else ())]
        samples = self.store.samples.ranges["val"][: self.labels or UNLABELLED_SAMPLES]
        errors: list[torch.Tensor] = []
        rounding: list[torch.Tensor] = []
        for stored in self.store.blocks(names, samples):
            for fields in split(stored, grid.size, BLOCK_POINTS):
                fields = convert(fields, self.model.scaling.device)
                prediction = self.model(fields, grid)
                errors.append(distance(layout, prediction, self._reference(fields, prediction)))
                if self.adapt_precision and self.ledger.bfloat16 and not rounding:
                    rough = self.model(select(fields, slice(8)), grid, torch.bfloat16)
                    rounding.append(distance(layout, rough, select(prediction, slice(8))).mean())
        error = float(torch.cat(errors).mean())
        if rounding and rounding[0] > ROUNDING_SHARE * error:
            self.ledger.bfloat16 = False
        return error
