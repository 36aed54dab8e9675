"""Labelling a pool of new inputs with the model's own predictions."""

from pathlib import Path

import torch

from physfeed.data.spec import Splits, chunk_samples
from physfeed.data.store import Store, StoreWriter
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
    store: Store,
    grid: Grid,
    settings: PseudoLabels,
    effort: Effort,
    seed: int,
    ledger: Ledger,
    path: Path,
) -> Round:
    """Writes the accepted samples to the front of a store, so the pool need not fit in memory."""
    dataset, train = store.spec, store.samples.train
    offered, accepted = settings.pool or train, 0
    if dataset.origin:  # the problem's own sampler need not resemble the file
        offered = min(offered, train)
    spec = dataset.changed(grid=grid.points, samples=Splits(train=offered, val=0, test=0))
    with written_aside(path) as scratch:
        writer = StoreWriter(scratch, spec)
        for piece in pieces(range(offered), chunk_samples(grid)):
            if dataset.origin:
                stored = store.read(spec.layout.inputs, piece)
                inputs = {name: store.grid.restrict(field, grid) for name, field in stored.items()}
            else:
                names = [(seed, STREAMS["pool"], len(ledger.rounds), index) for index in piece]
                inputs = convert(draw(spec.pde, grid, names), torch.float32)
            inputs = convert(inputs, model.scaling.device)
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
