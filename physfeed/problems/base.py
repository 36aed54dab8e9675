"""The Problem interface: one PDE, as a frozen model whose fields are its physical parameters."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import ConfigDict
from torch import Tensor

from physfeed.numerics.batches import largest, ratio
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid, Span
from physfeed.numerics.krylov import Effort, Solved
from physfeed.problems.layout import Conditions, Layout, Quantity
from physfeed.settings import Settings

Terms = Mapping[str, Mapping[str, Tensor | float]]


@dataclass(frozen=True)
class Invariant:
    """How far each sample breaks a law, relative to its own size, and how far it may."""

    violation: Tensor
    limit: float
    law: bool = True
    """False for a check on the solver's grid, which says nothing of a prediction."""


def maximum_principle(field: Tensor, applies: Tensor | float = 1.0) -> dict[str, Invariant]:
    """A field that is held at zero and only driven upwards is nowhere negative."""
    below = ratio(-field.flatten(1).amin(dim=1).clamp(max=0), largest(field))
    return {"maximum_principle": Invariant(below * applies, 1e-6)}


class Problem(Settings):
    """Fields are tensors of shape (sample, *grid.shape), with size 1 on axes that they lack."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    equation: ClassVar[str]
    inputs: ClassVar[dict[str, Quantity]]
    outputs: ClassVar[dict[str, Quantity]]
    default_grid: ClassVar[dict[str, int]]
    order: ClassVar[float]
    """The solver's error falls at least as fast as spacing**order."""
    residual_limit: ClassVar[float] = 1e-2
    """How closely the solver's output satisfies `equations`, relative to their largest term."""
    single_instance: ClassVar[bool] = False
    """Whether `sample` always gives the same inputs. Its dataset is then one test sample."""
    depends_on: ClassVar[tuple[str, ...]] = ()
    """Files beside the problem's own, such as a solver program, whose change makes data stale."""

    @abstractmethod
    def domain(self) -> dict[str, Span]: ...

    @abstractmethod
    def conditions(self) -> Conditions:
        """For each output, a condition on every wall ('x-', 'x+', …) and at the start ('t-')."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, grid: Grid) -> Mapping[str, Any]:
        """Draw the inputs of one sample. What is drawn from `rng` must not depend on the grid."""

    def solve(self, inputs: Fields, grid: Grid) -> Mapping[str, Any]:
        """The outputs for a batch of float64 inputs. Without it, Newton's method on `equations`."""
        raise NotImplementedError

    @abstractmethod
    def equations(self, fields: Fields, d: Calculus) -> Terms:
        """For each output, the named terms of its equation. They sum to zero. Differentiable."""

    def exact(self, grid: Grid) -> Mapping[str, Any]:
        """Inputs and outputs of one smooth case that is known without the solver."""
        raise NotImplementedError

    def invariants(self, fields: Fields, grid: Grid) -> dict[str, Invariant]:
        return {}

    def longest_step(self) -> float | None:
        """The longest time step that `solve` should be given. None steps from frame to frame."""
        return None

    def correction(
        self, fields: Fields, residual: Fields, grid: Grid, effort: Effort
    ) -> Solved[Fields]:
        """Override to solve J δ = residual faster than the default Krylov iteration does."""
        raise NotImplementedError

    def least_diffusivity(self, inputs: Fields) -> Tensor | None:
        """For −∇·(a∇u) = f with u given on every wall: each sample's smallest a.

        It turns the error estimate into a guaranteed bound.
        """
        return None

    def levels(self) -> dict[str, tuple[float, float]]:
        """For an input that files store as a mask: the values of False and of True."""
        return {}

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Problem, method)

    @cached_property
    def layout(self) -> Layout:
        conditions = {name: dict(sides) for name, sides in self.conditions().items()}
        return Layout(
            domain=self.domain(), inputs=self.inputs, outputs=self.outputs, conditions=conditions
        )
