"""Optimisers for a coordinate network, whose whole loss fits in one step."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils import parameters_to_vector

from physfeed.training.collocation import Collocation, Place
from physfeed.training.loop import Objective

LBFGS_ITERATIONS = 500
DAMPING, EASING, STIFFENING, TRIES = 1e-2, 3.0, 4.0, 12
PROBE = 0.1


class Lbfgs:
    """As Krishnapriyan et al. set it. A step starts afresh, so there is no state to resume."""

    def __init__(self) -> None:
        self.state: dict[str, Tensor] = {}

    def descend(
        self, model: nn.Module, objective: Objective, batch: Any, step: int, rate: float
    ) -> float:
        inner = torch.optim.LBFGS(
            model.parameters(),
            max_iter=LBFGS_ITERATIONS,
            history_size=50,
            tolerance_grad=1e-7,
            tolerance_change=1e-7,
            line_search_fn="strong_wolfe",
        )

        def closure() -> float:
            inner.zero_grad()
            loss = objective.loss(model, batch)
            loss.backward()
            return loss.item()

        return float(inner.step(closure))


def _rows(objective: Collocation, model: Any, place: Place) -> Iterator[Tensor]:
    """Misfits whose squares sum to the loss."""
    weight = objective.weighting.physics.weights[objective.term_of(place)]
    return (m[0] * math.sqrt(weight / len(place)) for m in objective.misfits(model, place))


def _jacobian(objective: Collocation, model: nn.Module, batch: list[Place]) -> tuple[Any, Any]:
    """Each point gets its own copy of the weights, so one backward pass gives a block of rows."""
    misfits, blocks = [], []
    for place in batch:
        copies = {
            name: weight.detach().expand(len(place), *weight.shape).requires_grad_()
            for name, weight in model.named_parameters()
        }

        def apart(*arguments: Any, copies: Any = copies) -> Any:
            return functional_call(model, copies, arguments)

        for rows in _rows(objective, apart, place):
            parts = torch.autograd.grad(
                rows.sum(), list(copies.values()), retain_graph=True, materialize_grads=True
            )
            misfits.append(rows.detach())
            blocks.append([part.flatten(1) for part in parts])
    misfit = torch.cat(misfits)
    jacobian = misfit.new_empty(len(misfit), sum(part.shape[1] for part in blocks[0]))
    for block, out in zip(blocks, jacobian.split(list(map(len, misfits))), strict=True):
        torch.cat(block, dim=1, out=out)
    return misfit.cpu().numpy(), jacobian.cpu().numpy()


class LevenbergMarquardt:
    """Damped Gauss–Newton, with geodesic acceleration (Transtrum and Sethna, arXiv 1201.5885).

    It factors the smaller of JᵀJ and J Jᵀ, in NumPy, which forms them with half of torch's work.
    """

    def __init__(self) -> None:
        self.state = {"damping": torch.tensor([DAMPING], dtype=torch.float64)}

    def descend(
        self, model: nn.Module, objective: Any, batch: Any, step: int, rate: float
    ) -> float:
        weights, damping = list(model.parameters()), self.state["damping"]
        start = parameters_to_vector(weights).detach()

        def move(change: np.ndarray | float) -> None:
            moved = start + torch.as_tensor(change).to(start)
            for weight, values in zip(
                weights, moved.split([w.numel() for w in weights]), strict=True
            ):
                weight.detach().copy_(values.view_as(weight))

        def misfit_after(change: np.ndarray) -> np.ndarray:
            move(change)
            rows = [row.detach() for place in batch for row in _rows(objective, model, place)]
            return torch.cat(rows).cpu().numpy()

        misfit, jacobian = _jacobian(objective, model, batch)
        loss, tall = float(misfit @ misfit), len(jacobian) > len(start)
        gram = jacobian.T @ jacobian if tall else jacobian @ jacobian.T
        if not math.isfinite(loss):
            return loss
        for _ in range(TRIES):
            damped = gram.copy()
            damped.flat[:: len(gram) + 1] += float(damping)
            try:
                factor = scipy.linalg.cho_factor(damped.T, overwrite_a=True, check_finite=False)
            except scipy.linalg.LinAlgError:
                damping *= STIFFENING
                continue

            def against(rows: np.ndarray, factor: Any = factor) -> np.ndarray:
                inverse = partial(scipy.linalg.cho_solve, factor, check_finite=False)
                return -(inverse(rows @ jacobian) if tall else inverse(rows) @ jacobian)

            velocity = against(misfit)
            bend = (misfit_after(PROBE * velocity) - misfit) / PROBE - jacobian @ velocity
            after = misfit_after(velocity + against(bend / PROBE))
            if after @ after < loss:
                damping /= EASING
                return loss
            damping *= STIFFENING
        move(0.0)
        damping.fill_(DAMPING)  # or it would grow without end once the loss is at rounding
        return loss
