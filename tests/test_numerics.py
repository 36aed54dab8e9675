import math

import numpy as np
import pytest
import scipy.sparse as sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve

from physfeed.numerics.batches import pieces
from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Grid, Span
from physfeed.numerics.krylov import Effort, conjugate_gradient, minimal_residual
from physfeed.numerics.modes import modes_of
from physfeed.numerics.poisson import solve_poisson
from physfeed.numerics.products import linear
from physfeed.numerics.stepping import Etdrk4


def box(*points):
    names = "xyz"[: len(points)]
    domain = {name: Span("walled", 1.0 + index) for index, name in enumerate(names)}
    return Grid.over(domain, dict(zip(names, points, strict=True)))


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


# The sizes reach each path: matrix and FFT transforms, with and without the sweep.
@pytest.mark.parametrize(
    ("points", "samples"),
    [
        ((9,), 2),
        ((90,), 2),
        ((91,), 2),
        ((9, 12), 2),
        ((9, 12), 200),
        ((70, 81), 1),
        ((7, 81), 30),
        ((5, 6, 7), 60),
    ],
)
def test_poisson_agrees_with_a_sparse_direct_solve(points, samples):
    grid = box(*points)
    source, inside = randn(samples, *points), (slice(None), *[slice(1, -1)] * len(points))
    matrix = sparse.csr_matrix((1, 1))
    for axis in grid.axes:
        line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (axis.points - 2,) * 2) / axis.spacing**2
        matrix = sparse.kronsum(line, matrix)
    found = solve_poisson(source, grid, scale=3.0)
    wanted = spsolve(matrix.tocsc(), 3 * source[inside][-1].flatten().numpy())
    np.testing.assert_allclose(found[inside][-1].flatten(), wanted, atol=1e-11)
    found[inside] = 0
    assert not found.any()


@given(st.sets(st.sampled_from(["x-", "x+"])), st.integers(4, 80), st.integers(4, 9))
def test_modes_diagonalise_the_laplacian_for_any_mix_of_walls(held, points, around):
    grid = Grid.over({"x": Span("walled", 2), "y": Span("periodic", 3)}, {"x": points, "y": around})
    modes, u = modes_of(grid, frozenset(held)), randn(2, points, around)
    free = slice(int("x-" in held), -1 if "x+" in held else None)
    u = modes.synthesise(modes.analyse(u))
    found = modes.synthesise(modes.analyse(u) * modes.eigenvalues)
    torch.testing.assert_close(found[:, free], -Calculus(grid, u).laplacian(u)[:, free])


@pytest.mark.parametrize(
    ("kind", "order", "points", "rate"),
    [("walled", 1, 33, 2), ("time", 1, 33, 6), ("time", 1, 257, 6), ("walled", 1, 300, 2)],
)
def test_differences_converge_at_their_order(kind, order, points, rate):
    name, errors = "t" if kind == "time" else "x", []
    for factor in (1, 2):
        grid = Grid.over({name: Span(kind, 2.0)}, {name: points}).refined(factor)
        s, k = grid.coordinate(name), points / 12
        found = Calculus(grid, s).derivative(torch.sin(k * s + 1), name, order)
        errors.append(float((found / k - torch.cos(k * s + 1)).abs().max()))
    assert math.log2(errors[0] / errors[1]) == pytest.approx(rate, abs=0.6)
    assert errors[1] < 1e-2


@pytest.mark.parametrize("points", [15, 16])
def test_periodic_derivatives_are_exact_for_resolved_waves(points):
    grid = Grid.over({"x": Span("periodic", 4.0)}, {"x": points})
    x, k = grid.coordinate("x"), 1.5 * math.pi
    d = Calculus(grid, x)
    torch.testing.assert_close(d.derivative(torch.sin(k * x), "x"), k * torch.cos(k * x))
    torch.testing.assert_close(d.laplacian(torch.sin(k * x)), -(k**2) * torch.sin(k * x))


@pytest.mark.parametrize("method", [conjugate_gradient, minimal_residual])
def test_krylov_solves_each_sample_and_says_which_converged(method):
    factors = randn(3, 12, 12)
    matrices = factors @ factors.mT + 5 * torch.eye(12)
    right = randn(3, 12)
    right[1], right[2] = 0, math.nan

    def operator(v):
        return (matrices @ v[..., None])[..., 0]

    solved = method(operator, right, torch.clone, Effort(100, 1e-12))
    torch.testing.assert_close(solved.value[:2], torch.linalg.solve(matrices[:2], right[:2]))
    assert solved.converged.tolist() == [True, True, False]
    assert not method(operator, right, torch.clone, Effort(2, 1e-12)).converged[0]


def test_etdrk4_is_fourth_order_on_a_logistic_equation():
    rates, errors = torch.tensor([-3.0, -1e-9, 0.5], dtype=torch.float64), []
    exact = 0.4 * rates.exp() / (1 + 0.4 * rates.expm1() / rates)
    for steps in (16, 32):
        step, u = Etdrk4(rates, -torch.ones_like(rates), torch.square, 1 / steps), 0.4 + 0 * rates
        for _ in range(steps):
            u = step(u)
        errors.append((u - exact).abs())
    assert (errors[0] / errors[1]).log2().tolist() == pytest.approx([4, 4, 4], abs=0.3)


@given(st.integers(1, 700), st.integers(1, 9), st.integers(1, 9))
def test_linear_is_a_matrix_product_on_every_path(rows, inner, outer):
    x, weight, bias = randn(rows, inner).float(), randn(outer, inner).float(), randn(outer).float()
    torch.testing.assert_close(linear(x, weight, bias), x @ weight.T + bias)


@given(st.integers(0, 50), st.integers(0, 50), st.integers(1, 20))
def test_pieces_cover_a_range_without_crossing_a_multiple(start, length, size):
    found = list(pieces(range(start, start + length), size))
    assert [sample for piece in found for sample in piece] == list(range(start, start + length))
    assert all(piece[0] // size == piece[-1] // size for piece in found)


@given(st.integers(3, 20), st.integers(3, 20))
def test_interpolation_is_exact_for_a_plane(before, after):
    def plane(grid):
        return 2 * grid.coordinate("x") - 3 * grid.coordinate("y")

    source, target = box(before, after), box(after, before)
    torch.testing.assert_close(source.interpolate(plane(source), target), plane(target))
