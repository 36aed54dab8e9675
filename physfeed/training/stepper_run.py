"""Setting up the loop for a one-step model, and then for its reward model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import torch

from physfeed.models.critic import Critic
from physfeed.models.saved import CRITIC
from physfeed.models.stepper import Stepper
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.windows import cut, restarted, window_grid
from physfeed.progress import Progress
from physfeed.training.ledger import Ledger
from physfeed.training.loop import Loop, Objective, Phase
from physfeed.training.objective import Part
from physfeed.training.optimizer import Soap
from physfeed.training.ranking import Ranking
from physfeed.training.run import Run
from physfeed.training.sources import Shuffled, Source
from physfeed.training.unrolling import OwnRollouts, labelled_windows, with_dropout
from physfeed.training.validation import Validation

# On a chaotic flow, every long rollout scores alike.
JUDGED_STEPS = 8
CRITIC_BATCH, CRITIC_RATE, CRITIC_CHECKS = 4, 3e-3, 16


class StepperRun(Run):
    model: Stepper
    critic: Critic | None = None

    @property
    def _judged_steps(self) -> int:
        return min(JUDGED_STEPS, self._target.grid["t"].intervals)

    @property
    def _batch(self) -> int:
        both = self._training.active_physics and self.labels.train[0]
        return max(1, self._training.batch // 2) if both else self._training.batch

    @cached_property
    def _own_rollouts(self) -> OwnRollouts:
        store, steps = self._target, self._training.unroll
        starts = self._inputs(store, store.spec, store.grid, 1)
        return OwnRollouts(starts, store.layout, store.grid, steps, self._batch, self._seed)

    def _carried(self) -> Fields:
        return self._own_rollouts.state if self._training.active_physics else {}

    def _calibration_frames(self, fields: Fields, grid: Grid) -> tuple[Fields, Grid]:
        return cut(fields, 0, self._judged_steps), window_grid(grid, self._judged_steps)

    def _windows(self, steps: int, batch: int) -> Source:
        store, layout = self._target, self._target.layout
        names = [*layout.inputs, *layout.outputs]
        whole = Shuffled(store, names, self.labels.train[0], store.grid, batch, self._seed)
        return labelled_windows(whole, layout, store.grid, steps, batch, self._seed)

    def _enter(self, index: int) -> Objective:
        steps, parts, problem = self._training.unroll, [], None
        if self.labels.train[0]:
            source = self._windows(steps, self._batch)
            source = with_dropout(source, self.model, steps, (self._seed, 4, 0))
            parts.append(Part(source, window_grid(self._target.grid, steps), "data", False))
        if self._training.active_physics:
            own, problem = self._own_rollouts, restarted(self._target.spec.pde)
            source = with_dropout(own, self.model, steps, (self._seed, 4, 1))
            parts.append(Part(source, own.grid, None, True, reached=own.advance))
        return self._objective(problem, parts)

    def _validation(self) -> Callable[[], float]:
        whole = super()._validation()
        assert isinstance(whole, Validation)
        return replace(whole, steps=self._judged_steps)

    def _train_critic(self, progress: Progress) -> Critic:
        steps, ledger = self._training.critic_steps, Ledger()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self._seed)
            critic = Critic(self.model).to(self.model.scaling.device)
        one = window_grid(self._target.grid, 1)
        ranking = Ranking(self.model, self._windows(1, CRITIC_BATCH), one, self._seed)
        # Candidates that training never draws, so these show whether it ranks new ones.
        held = [ranking.batch(steps + number) for number in range(CRITIC_CHECKS)]
        critic.calibrate(*held[0], one)
        loop = Loop(
            critic,
            Soap(list(critic.parameters()), critic.operator.channel_maps()),
            CRITIC_RATE,
            lambda: ranking.misordered(critic, held),
            ledger,
            progress,
            self._work / "critic_checkpoint.safetensors",
        )
        loop.resume()
        loop.run([Phase(steps, lambda: ranking)])
        self.ledger.critic_seconds = ledger.seconds
        self.ledger.critic_misordered = ranking.misordered(critic, held)
        return critic

    def train(self, progress: Progress) -> None:
        super().train(progress)
        if self._training.critic_steps:
            self.critic = self._train_critic(progress)

    def attachments(self) -> dict[str, Fields]:
        return {CRITIC: self.critic.state_dict()} if self.critic else {}
