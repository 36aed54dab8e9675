"""Rolling out a stochastic one-step model: draw candidates at each step, and keep the best.

After arXiv 2509.02846. The pick by our own error estimate is new here.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.feedback.correction import corrected
from physfeed.feedback.estimate import EFFORT
from physfeed.models.config import Pick
from physfeed.models.critic import Critic
from physfeed.models.stepper import DRAWS, Stepper
from physfeed.numerics.batches import relative_l2, sample_count, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.windows import restarted, with_state


def repeated(fields: Fields, count: int) -> Fields:
    return {name: field.repeat_interleave(count, dim=0) for name, field in fields.items()}


def candidates_of(
    model: Stepper, state: Fields, inputs: Fields, grid: Grid, count: int, rng: torch.Generator
) -> Fields:
    """`count` next states for each sample, one after another."""
    draws = model.draws(rng, sample_count(state) * count, 1).to(model.scaling)
    return model.step(repeated(state, count), repeated(inputs, count) | {DRAWS: draws}, grid)


def errors_of(candidates: Fields, target: Fields, count: int) -> Tensor:
    """The worst field's relative error, for each candidate."""
    wanted = repeated(target, count)
    return torch.stack([relative_l2(f, wanted[n]) for n, f in candidates.items()]).amax(dim=0)


def _nearest_blend(candidates: Fields, target: Fields, count: int) -> Tensor:
    """Weights that sum to one and bring the blend nearest the target, by least squares."""
    wanted = repeated(target, count)
    gaps = [
        (f - wanted[n]).flatten(1) / wanted[n].flatten(1).norm(dim=1, keepdim=True)
        for n, f in candidates.items()
    ]
    rows = torch.cat(gaps, dim=1).unflatten(0, (-1, count)).double().nan_to_num()
    gram = rows @ rows.mT
    ridge = 1e-6 * gram.diagonal(dim1=1, dim2=2).mean(dim=1, keepdim=True) + 1e-30
    weights = torch.linalg.solve(
        gram + torch.diag_embed(ridge.expand(-1, count)), gram.new_ones(gram.shape[:2])
    )
    return weights / weights.sum(dim=1, keepdim=True)


@dataclass(frozen=True)
class Search:
    model: Stepper
    pick: Pick
    count: int
    problem: Problem | None = None
    critic: Critic | None = None

    def __post_init__(self) -> None:
        if self.pick == "learned" and self.critic is None:
            raise PhysfeedError("the run has no reward model; train one with critic_steps")
        if self.pick in ("conservation", "estimate", "blend") and self.problem is None:
            raise PhysfeedError(f"a pick by '{self.pick}' needs the problem's equations")

    @torch.no_grad()
    def __call__(self, fields: Fields, grid: Grid, rng: torch.Generator) -> Fields:
        """`fields` has the inputs. Only the oracle reads the true outputs from it."""

        def advance(state: Fields, now: Fields, one: Grid, step: int) -> Fields:
            found = candidates_of(self.model, state, now, one, self.count, rng)
            if self.pick == "mean":
                return self._mean(found)
            if self.pick == "blend":
                target = self._corrected(state, now, found, one)
                return self._blended(found, _nearest_blend(found, target, self.count))
            if self.pick == "oracle":
                truth = {name: fields[name][:, step + 1 : step + 2] for name in found}
                costs = errors_of(found, truth, self.count)
            elif self.pick == "estimate":
                costs = errors_of(found, self._corrected(state, now, found, one), self.count)
            elif self.pick == "conservation":
                costs = self._violations(state, now, found, one)
            else:
                assert self.critic is not None
                plain = self.model.step(state, now, one)
                costs = -self.critic(self.model.seen(state, now), plain, found, one)
            best = costs.nan_to_num(nan=torch.inf).view(-1, self.count).argmin(dim=1)
            return select(found, best + self.count * torch.arange(len(best), device=best.device))

        return self.model.march(fields, grid, advance)

    @cached_property
    def _restarted(self) -> Problem:
        assert self.problem is not None
        return restarted(self.problem)

    def _mean(self, found: Fields) -> Fields:
        return {name: f.unflatten(0, (-1, self.count)).mean(dim=1) for name, f in found.items()}

    def _blended(self, found: Fields, weights: Tensor) -> Fields:
        return {
            name: torch.einsum("sc,sc...->s...", weights.to(f), f.unflatten(0, (-1, self.count)))
            for name, f in found.items()
        }

    def _violations(self, state: Fields, now: Fields, found: Fields, one: Grid) -> Tensor:
        assert self.problem is not None
        before = repeated(state, self.count)
        pairs = {name: torch.cat([before[name], field], dim=1) for name, field in found.items()}
        invariants = self.problem.invariants(repeated(now, self.count) | pairs, one)
        laws = [each.violation / each.limit for each in invariants.values() if each.law]
        if not laws:
            raise PhysfeedError("a pick by 'conservation' needs a problem with invariants()")
        return torch.stack(laws).sum(dim=0)

    def _corrected(self, state: Fields, now: Fields, found: Fields, one: Grid) -> Fields:
        """All candidates aim at one solution, so one δ, from their mean, gives every estimate."""
        pairs = {n: torch.cat([state[n], field], dim=1) for n, field in self._mean(found).items()}
        solved = corrected(self._restarted, with_state(now | pairs, state), one, EFFORT).value
        return {name: field[:, 1:] for name, field in solved.items()}
