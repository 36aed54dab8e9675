"""The correction δ ≈ J⁻¹ r(u): one approximate Newton step towards the same-grid solution.

It is the label-free training target, the pseudo-label's repair, the error estimate and the
refinement. The idea is published; docs/methods.md gives the credits.
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from physfeed.errors import PhysfeedError
from physfeed.feedback.preconditioner import fitted_inverse
from physfeed.feedback.residual import residual
from physfeed.numerics.batches import convert, norm
from physfeed.numerics.grid import Axis, Fields, Grid
from physfeed.numerics.krylov import Effort, Solved, minimal_residual
from physfeed.numerics.products import along
from physfeed.problems.base import Problem
from physfeed.problems.running import stepping_grid

Jacobian = Callable[[Fields], Fields]
# The sixth-order time derivative can span this many of the solver's steps.
FRAME_STRETCH = 3


def linearise(problem: Problem, fields: Fields, grid: Grid) -> tuple[Fields, Jacobian]:
    """The residual, and its Jacobian as a function.

    Jv is the derivative of wᵀJ with respect to w. That graph is built once and replayed for each
    v, where forward mode would evaluate the equations again.
    """
    names = list(problem.outputs)
    with torch.enable_grad():
        unknowns = {name: fields[name].detach().requires_grad_() for name in names}
        try:
            values = residual(problem, {**fields, **unknowns}, grid)
            weights = [torch.zeros_like(values[name], requires_grad=True) for name in names]
            pulled = torch.autograd.grad(
                list(values.values()), list(unknowns.values()), weights, create_graph=True
            )
        except RuntimeError as error:
            raise PhysfeedError(
                f"equations() cannot be differentiated; write it with torch operations: {error}"
            ) from error

    def jacobian(direction: Fields) -> Fields:
        vectors = [direction[name] for name in names]
        images = torch.autograd.grad(pulled, weights, vectors, retain_graph=True)
        return dict(zip(names, images, strict=True))

    return {name: value.detach() for name, value in values.items()}, jacobian


def default_correction(
    problem: Problem, fields: Fields, grid: Grid, effort: Effort
) -> Solved[Fields]:
    """Krylov iteration on the autodiff Jacobian. It needs nothing but `equations`.

    δ is rough anyway, so only the residual keeps the precision of the fields.
    """
    rough = convert(fields, torch.float32)
    values, jacobian = linearise(problem, rough, grid)
    if any(field.dtype == torch.float64 for field in fields.values()):
        values = convert(residual(problem, fields, grid), torch.float32)
    names, layout = list(problem.outputs), problem.layout
    inverses = {name: fitted_inverse(jacobian, name, values, layout, grid) for name in names}
    # Each field in units of its own size, or the largest alone would steer the iteration.
    sizes = {name: norm(rough[name]).view(-1, *[1] * len(grid.axes)) for name in names}
    sizes = {name: torch.where(size > 0, size, 1) for name, size in sizes.items()}

    def pack(parts: Fields) -> Tensor:
        return torch.stack([parts[name] for name in names], dim=1)

    def unscale(packed: Tensor) -> Fields:
        return {name: packed[:, i] * sizes[name] for i, name in enumerate(names)}

    def precondition(packed: Tensor) -> Tensor:
        return pack({n: inverses[n](packed[:, i]) / sizes[n] for i, n in enumerate(names)})

    solved = minimal_residual(
        lambda packed: pack(jacobian(unscale(packed))), pack(values), precondition, effort
    )
    return Solved(unscale(solved.value), solved.iterations, solved.converged)


def with_enough_frames(problem: Problem, fields: Fields, grid: Grid) -> tuple[Fields, Grid]:
    """The fields on frames close enough for a time derivative, by cubic interpolation.

    Across far-apart frames the discrete equations have a solution, but not the solver's.
    """
    fine = stepping_grid(problem, grid, stretch=FRAME_STRETCH)
    if fine == grid:
        return fields, grid
    spline = _spline(grid["t"], fine["t"])
    known = {name: fields[name] for name in (*problem.inputs, *problem.outputs)}
    return {
        n: along(spline.to(f), f, grid.dim("t")) if f.shape[1] > 1 else f for n, f in known.items()
    }, fine


@lru_cache(maxsize=8)
def _spline(coarse: Axis, fine: Axis) -> Tensor:
    from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

    return torch.from_numpy(
        CubicSpline(coarse.fractions, torch.eye(coarse.points).double())(fine.fractions)
    )


@torch.no_grad()
def corrected(problem: Problem, fields: Fields, grid: Grid, effort: Effort) -> Solved[Fields]:
    """u − δ(u), with the conditions imposed. Nothing is differentiated through it."""
    fields, fine = with_enough_frames(problem, fields, grid)
    start = {**fields, **problem.layout.impose(fields, fine)}
    if problem.defines("correction"):
        delta = problem.correction(start, residual(problem, start, fine), fine, effort)
    else:
        delta = default_correction(problem, start, fine, effort)
    outputs = {n: fine.restrict(start[n] - delta.value[n], grid) for n in problem.outputs}
    return Solved(outputs, delta.iterations, delta.converged)
