"""Scoring a stochastic one-step model's rollouts, for each way to pick and number of candidates."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import Field

from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.feedback.estimate import distance
from physfeed.files import write_json
from physfeed.models.config import Pick
from physfeed.numerics.batches import sample_count, split
from physfeed.numerics.grid import Fields
from physfeed.problems.windows import cut, window_grid
from physfeed.progress import Progress
from physfeed.settings import Count, Settings
from physfeed.training.config import Training
from physfeed.training.sources import generator_for

BLOCK_POINTS = 2**19
NO_DRAWS = "dropout off"


class SearchSettings(Settings):
    candidates: list[Annotated[Count, Field(le=4096)]] = Field(
        [1, 4, 16, 64], min_length=1, description="How many to draw at each step."
    )
    picks: list[Pick] = Field(
        ["mean", "conservation", "estimate", "oracle"],
        description="From `mean`, `conservation`, `learned`, `estimate`, `blend` and `oracle`. "
        "With none, a deterministic model is scored on the same rollouts.",
    )
    samples: Count = Field(8, description="The most test samples to roll out.")
    steps: Count = Field(16, description="The most steps in a rollout.")

    def check(self, training: Training, spec: DatasetSpec) -> None:
        if not training.model.one_step or (self.picks and not training.model.dropout):
            raise PhysfeedError("needs a model with one_step, and dropout to pick among candidates")
        if "learned" in self.picks and not training.critic_steps:
            raise PhysfeedError("the pick 'learned' needs critic_steps")
        if not spec.problem and {"conservation", "estimate", "blend"} & set(self.picks):
            raise PhysfeedError("these picks need an equation, and the dataset names no `problem`")
        if "conservation" in self.picks and not spec.pde.defines("invariants"):
            raise PhysfeedError("the pick 'conservation' needs a problem with invariants()")


class Job(Settings):
    model: Path
    tests: list[Path]
    search: SearchSettings

    @torch.no_grad()
    def run(self, output: Path, progress: Progress) -> None:
        # Imported here, so that planning a study does not load neuraloperator.
        from physfeed.models.saved import load_critic, load_model
        from physfeed.models.search import Search
        from physfeed.models.stepper import Stepper

        model, description = load_model(self.model)
        assert isinstance(model, Stepper)
        critic, tables = load_critic(self.model, model), []
        for store in map(Store, self.tests):
            layout, steps = store.layout, min(self.search.steps, store.grid["t"].intervals)
            samples = store.samples.ranges["test"][: self.search.samples]
            fields = cut(store.read([*layout.inputs, *layout.outputs], samples), 0, steps)
            grid, problem = window_grid(store.grid, steps), store.spec.problem and store.spec.pde
            scored = partial(_scored, store, fields)
            rows = [scored(NO_DRAWS, 1, partial(model, grid=grid))]
            for pick in self.search.picks:
                for count in self.search.candidates:
                    search = Search(model, pick, count, problem or None, critic)
                    rng = generator_for(description["seed"], 8)
                    rows.append(scored(pick, count, partial(search, grid=grid, rng=rng)))
                    progress(f"rolled out with {count} candidates, by {pick}")
            tables.append(rows)
        write_json(output, tables)


def _scored(
    store: Store, fields: Fields, pick: str, count: int, roll_out: Callable[[Fields], Fields]
) -> dict[str, Any]:
    points = count * store.grid.size // store.grid["t"].points
    started = time.perf_counter()
    blocks = split(fields, points, BLOCK_POINTS)
    errors = torch.cat([distance(store.layout, roll_out(block), block) for block in blocks])
    seconds = (time.perf_counter() - started) / sample_count(fields)
    return {"pick": pick, "candidates": count, "rel_l2": float(errors.mean()), "seconds": seconds}
