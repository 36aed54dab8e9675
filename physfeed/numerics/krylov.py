"""Matrix-free Krylov methods that solve one system per sample, all in step.

A sample that has converged is left alone, so its answer does not depend on its batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from physfeed.numerics.batches import dot, ratio

Operator = Callable[[Tensor], Tensor]
Value = TypeVar("Value")
RESTART = 30


@dataclass(frozen=True)
class Effort:
    """Stop after `iterations`, or once each preconditioned residual has fallen by `tolerance`."""

    iterations: int
    tolerance: float = 0.0


@dataclass(frozen=True)
class Solved(Generic[Value]):
    value: Value
    iterations: int
    converged: Tensor


def _goal(size: Tensor, effort: Effort) -> Tensor:
    """The squared residual to stop at. Iterating on below rounding would end in NaN."""
    return size.abs() * max(effort.tolerance, torch.finfo(size.dtype).eps) ** 2


def _unfinished(size: Tensor, goal: Tensor) -> bool:
    # False for NaN, so one broken sample does not keep the others iterating.
    return bool((size > goal).any())


def _result(solution: Tensor, done: int, size: Tensor, goal: Tensor) -> Solved[Tensor]:
    """A sample that broke down gets NaN. Its zeros would say that there was nothing to correct."""
    broken = ~size.isfinite()
    if broken.any():
        solution = solution.masked_fill(broken, torch.nan)
    return Solved(solution, done, ((size <= goal) & ~broken).flatten())


def conjugate_gradient(
    operator: Operator, right: Tensor, precondition: Operator, effort: Effort
) -> Solved[Tensor]:
    """For a symmetric definite operator, and a preconditioner of the same sign."""
    solution, residual = torch.zeros_like(right), right.clone()
    direction = precondition(residual)
    size = dot(residual, direction)
    goal = _goal(size, effort)
    done = 0
    while done < effort.iterations and _unfinished(size.abs(), goal):
        image = operator(direction)
        step = ratio(size * (size.abs() > goal), dot(direction, image))
        solution.addcmul_(step, direction)
        done += 1
        if done == effort.iterations and not effort.tolerance:
            break
        residual.addcmul_(step, image, value=-1)
        guess = precondition(residual)
        previous, size = size, dot(residual, guess)
        direction = guess.addcmul_(ratio(size * (size.abs() > goal), previous), direction)
    return _result(solution, done, size.abs(), goal)


def minimal_residual(
    operator: Operator, right: Tensor, precondition: Operator, effort: Effort
) -> Solved[Tensor]:
    """Restarted GCR, for any operator. Preconditioned from the left, it watches the error."""
    residual = precondition(right)
    solution = torch.zeros_like(residual)
    size = dot(residual, residual)
    goal = _goal(size, effort)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    done = 0
    while done < effort.iterations and _unfinished(size, goal):
        direction, image = residual.clone(), precondition(operator(residual))
        for old_direction, old_image, old_size in history:
            overlap = ratio(dot(image, old_image), old_size)
            direction.addcmul_(overlap, old_direction, value=-1)
            image.addcmul_(overlap, old_image, value=-1)
        image_size = dot(image, image)
        step = ratio(dot(residual, image) * (size > goal), image_size)
        solution.addcmul_(step, direction)
        residual.addcmul_(step, image, value=-1)
        size = dot(residual, residual)
        done += 1
        history = [*history, (direction, image, image_size)] if done % RESTART else []
    return _result(solution, done, size, goal)
