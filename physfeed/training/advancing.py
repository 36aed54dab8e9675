"""Signals on which a curriculum moves to its next stage. None reads a label of its own."""

from physfeed.models.config import mode_counts
from physfeed.models.operator import Operator
from physfeed.training.config import Growth
from physfeed.training.ledger import Ledger
from physfeed.training.loop import RECENT
from physfeed.training.schedule import GROWTH_STEP


def loss_is_below(limit: float, ledger: Ledger) -> bool:
    return len(ledger.recent_losses) == RECENT and max(ledger.recent_losses) < limit


def needs_more_modes(growth: Growth, model: Operator, ledger: Ledger) -> bool:
    """Whether the newest modes carry real weight in some layer (after arXiv 2211.15188)."""
    age = ledger.step - ledger.stage_starts[-1]
    if not age or age % growth.every or ledger.modes is None:
        return False
    counts = mode_counts(ledger.modes, model.grid)
    older = {
        n: min(m, max(counts) - GROWTH_STEP) for n, m in zip(model.grid.names, counts, strict=True)
    }
    return model.energy_within(older) < growth.energy
