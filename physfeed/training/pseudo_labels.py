"""Labelling a pool of new inputs with the model's own predictions."""

from pathlib import Path

import torch

from physfeed.data.spec import DatasetSpec, Splits, chunk_samples
from physfeed.data.store import StoreWriter
from physfeed.feedback.correction import corrected
from physfeed.feedback.estimate import distance
from physfeed.files import written_aside
from physfeed.models.operator import Operator
from physfeed.numerics.batches import convert, pieces, select
from physfeed.numerics.grid import Grid
from physfeed.numerics.krylov import Effort
from physfeed.problems.running import STREAMS, draw
from physfeed.training.config import PseudoLabels
from physfeed.training.ledger import Ledger, Round


@torch.no_grad()
def label_pool(
    model: Operator,
    dataset: DatasetSpec,
    grid: Grid,
    settings: PseudoLabels,
    effort: Effort,
    seed: int,
    ledger: Ledger,
    path: Path,
) -> Round:
    """Writes the accepted samples to the front of a store, so the pool need not fit in memory."""
    offered, accepted = settings.pool or dataset.samples.train, 0
    spec = dataset.changed(grid=grid.points, samples=Splits(train=offered, val=0, test=0))
    with written_aside(path) as scratch:
        writer = StoreWriter(scratch, spec)
        for piece in pieces(range(offered), chunk_samples(grid)):
            names = [(seed, STREAMS["pool"], len(ledger.rounds), index) for index in piece]
            inputs = convert(
                convert(draw(spec.pde, grid, names), torch.float32), model.scaling.device
            )
            prediction = model(inputs, grid)
            repaired = corrected(spec.pde, inputs | prediction, grid, effort)
            ledger.correction_iterations += repaired.iterations * len(piece)
            keep = distance(model.layout, prediction, repaired.value) <= settings.accept
            kept = select(inputs | (repaired.value if settings.correct else prediction), keep)
            if count := int(keep.sum()):
                writer.write(
                    range(accepted, accepted + count), convert(kept, torch.device("cpu")), {}
                )
                accepted += count
        writer.describe()
    return Round(offered=offered, accepted=accepted)
