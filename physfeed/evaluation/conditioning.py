"""Why a plain residual misleads: its condition numbers, and a smooth error that it hides."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.feedback.correction import linearise
from physfeed.feedback.estimate import assess
from physfeed.feedback.newton import solve
from physfeed.feedback.residual import relative_residual
from physfeed.numerics.batches import convert, largest
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid
from physfeed.numerics.krylov import Effort, conjugate_gradient
from physfeed.numerics.poisson import solve_poisson
from physfeed.problems.running import draw
from physfeed.scoring import Scorer

Map = Callable[[Tensor], Tensor]


def _top_eigenvalue(
    apply: Map, grid: Grid, gram: Map | None = None, inverse: Map | None = None
) -> float:
    """Lanczos on the interior points, for A x = λ x or else A x = λ G x."""
    from scipy.sparse.linalg import LinearOperator, eigsh  # slow to import

    shape = [points - 2 for points in grid.shape]

    def wrapped(function: Map | None) -> Any:
        def product(vector: np.ndarray) -> np.ndarray:
            assert function is not None
            field = torch.from_numpy(np.pad(vector.reshape(shape), 1))[None]
            return function(field)[0][(slice(1, -1),) * len(shape)].flatten().numpy()

        return function and LinearOperator((math.prod(shape),) * 2, product, dtype=float)

    start = np.random.default_rng(0).standard_normal(math.prod(shape))
    options = {"M": wrapped(gram), "Minv": wrapped(inverse), "v0": start, "tol": 1e-5, "ncv": 24}
    return float(eigsh(wrapped(apply), 1, which="LA", return_eigenvectors=False, **options)[0])


def conditioning(spec: DatasetSpec, interior: int) -> dict[str, Any]:
    problem, grid = spec.pde, spec.layout.grid(dict.fromkeys(spec.grid, interior + 2))
    inputs, (name,) = draw(problem, grid, [spec.name_of(0)]), problem.outputs
    _, jacobian = linearise(problem, inputs | spec.layout.first_guess(inputs, grid), grid)
    bump = solve_poisson(torch.ones((1, *grid.shape), dtype=torch.float64), grid)
    sign = torch.sign((bump * jacobian({name: bump})[name]).sum())

    def a(u: Tensor) -> Tensor:
        return sign * jacobian({name: u})[name]

    def p(r: Tensor) -> Tensor:
        return solve_poisson(r, grid)

    def laplacian(u: Tensor) -> Tensor:
        return -Calculus(grid, u).laplacian(u)

    def a_inverse(r: Tensor) -> Tensor:
        return conjugate_gradient(a, r, p, Effort(5000, 1e-11)).value

    def walled(u: Tensor) -> Tensor:
        return spec.layout.impose(inputs | {name: u}, grid)[name]

    plain = _top_eigenvalue(a, grid) * _top_eigenvalue(a_inverse, grid)
    preconditioned = _top_eigenvalue(a, grid, laplacian, p) * _top_eigenvalue(
        laplacian, grid, a, a_inverse
    )
    in_loss = _top_eigenvalue(lambda u: a(p(p(a(u)))), grid) * _top_eigenvalue(
        lambda u: a_inverse(laplacian(walled(laplacian(a_inverse(u))))), grid
    )
    closed = 1 / math.tan(math.pi / (2 * (interior + 1))) ** 2
    return {
        "N": interior,
        "cond(L), closed form": closed,
        "cond(LᵀL), closed form": closed**2,
        "cond(A)": plain,
        "cond(AᵀA), the plain loss": plain**2,
        "cond of the loss ‖Pr‖²": in_loss,
        "eigenvalue ratio of PA, the target u − δ": preconditioned,
    }


def smooth_error(store: Store) -> Iterator[dict[str, Any]]:
    """Two wrong fields with the same residual. The smooth one is by far the worse."""
    problem, grid, (name,) = store.spec.pde, store.grid, store.layout.outputs
    samples = store.samples.ranges["test"][:16]
    inputs = convert(store.read(store.layout.inputs, samples), torch.float64)
    truth = solve(problem, inputs, grid)[name]
    size = largest(truth).view(-1, *[1] * len(grid.axes))

    def wrong(half_waves: int, amplitude: Tensor | float) -> Fields:
        waves = [
            torch.sin(half_waves * math.pi * grid.along(a.name, a.fractions)) for a in grid.axes
        ]
        return inputs | {name: truth + amplitude * size * math.prod(waves)}

    def misfit(fields: Fields) -> Tensor:
        return relative_residual(problem, fields, grid)[name]

    smooth, ripples = wrong(1, 0.02), min(grid.shape) // 2
    matched = 1e-6 * misfit(smooth) / misfit(wrong(ripples, 1e-6))
    for label, fields in (("smooth", smooth), ("rough", wrong(ripples, matched.view_as(size)))):
        scorer = Scorer([axis.length for axis in grid.space])
        scorer.add(fields[name][:, None].numpy(), truth[:, None].numpy())
        scores = scorer.result()
        yield {
            "error": label,
            "residual": float(misfit(fields).mean()),
            **{key: scores[key] for key in ("rel_l2", "crmse", "brmse_inner")},
            "error_estimate": float(assess(problem, fields, grid).estimate.mean()),
        }
