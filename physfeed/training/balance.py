"""The weights of a loss's terms, and factors that shift them in training. Those average 1."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from physfeed.training.config import Physics
from physfeed.training.ledger import Ledger

Terms = dict[str, float]
SOFTADAPT_SHARPNESS = 0.1
RELOBRALO_TEMPERATURE, RELOBRALO_MEMORY, RELOBRALO_KEEP = 1.0, 0.99, 0.999


def _spread(scores: Terms) -> Terms:
    return dict(zip(scores, (len(scores) * softmax(list(scores.values()))).tolist(), strict=True))


def _progress(now: Terms, then: Terms) -> Terms:
    # A term that was zero has made no progress, and must not turn the weights into NaN.
    return {name: now[name] / then[name] if then[name] else 1.0 for name in now}


def softadapt(now: Terms, state: dict[str, Terms]) -> Terms:
    """Favour the term that is falling slowest (Heydari et al., arXiv 1912.12355)."""
    change = {name: now[name] - state["last"][name] for name in now}
    size = sum(map(abs, change.values())) or 1.0
    return _spread({name: SOFTADAPT_SHARPNESS * value / size for name, value in change.items()})


def relobralo(now: Terms, state: dict[str, Terms], rng: np.random.Generator) -> Terms:
    """Favour the term with least relative progress (Bischof and Kraus, arXiv 2110.09813)."""

    def balanced(then: Terms) -> Terms:
        return _spread({n: p / RELOBRALO_TEMPERATURE for n, p in _progress(now, then).items()})

    past = state["factors"] if rng.random() < RELOBRALO_KEEP else balanced(state["first"])
    recent = balanced(state["last"])
    return {n: RELOBRALO_MEMORY * past[n] + (1 - RELOBRALO_MEMORY) * recent[n] for n in now}


def factors(rule: str, now: Terms, state: dict[str, Terms], seed: list[int]) -> Terms:
    """Updates `state`, and starts it afresh when the set of terms changes."""
    if set(state.get("last", ())) != set(now):
        state.update(first=now, factors=dict.fromkeys(now, 1.0))
    elif rule == "softadapt":
        state["factors"] = softadapt(now, state)
    else:
        state["factors"] = relobralo(now, state, np.random.default_rng(seed))
    state["last"] = now
    return state["factors"]


@dataclass(frozen=True)
class Weighting:
    physics: Physics
    ledger: Ledger
    seed: int

    def __call__(self, terms: dict[str, Tensor]) -> Tensor:
        weighted = {
            name: self.physics.weights.get(name, 1.0) * term for name, term in terms.items()
        }
        if self.physics.balance != "fixed":
            now = {name: float(term.detach()) for name, term in weighted.items()}
            seed = [self.seed, self.ledger.step]
            shifts = factors(self.physics.balance, now, self.ledger.balance, seed)
            weighted = {name: shifts[name] * term for name, term in weighted.items()}
        return torch.stack(list(weighted.values())).sum()
