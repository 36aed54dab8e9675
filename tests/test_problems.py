import numpy as np
import pytest
import scipy.sparse as sparse
import torch
from conftest import SMALL_GRIDS
from scipy.integrate import solve_ivp
from scipy.sparse.linalg import spsolve

from physfeed.feedback.estimate import distance, refine
from physfeed.feedback.newton import solve
from physfeed.feedback.residual import worst_relative_residual
from physfeed.gates import solver
from physfeed.numerics.batches import relative_l2, select
from physfeed.numerics.calculus import Calculus
from physfeed.problems.lookup import builtin_names, find_problem
from physfeed.problems.running import draw, exact_case

SAMPLES = [(0, 0, index) for index in range(3)]


def solved(name, points, **parameters):
    problem = find_problem(name, parameters)
    grid = problem.layout.grid(points)
    inputs = draw(problem, grid, SAMPLES)
    return problem, grid, inputs | solve(problem, inputs, grid)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in builtin_names()),
        ("thermal", {"conductance": 3, "length": 2}),
        ("darcy", {"low": 1, "high": 1000, "forcing": -50}),
        ("burgers", {"viscosity": 0.002, "duration": 0.5}),
        ("burgers", {"viscosity": 0.5, "duration": 2}),
    ],
)
def test_each_solver_meets_its_exact_case_at_the_promised_order(name, parameters):
    problem = find_problem(name, parameters)
    errors = solver.exact_errors(problem, problem.layout.grid(problem.default_grid))
    assert errors[-1] < 1e-3
    assert solver.convergence_order(errors, problem.order).passed


@pytest.mark.parametrize("name", builtin_names())
def test_the_exact_case_satisfies_the_equations(name):
    problem = find_problem(name, {})
    grid = problem.layout.grid(problem.default_grid).refined(2)
    assert worst_relative_residual(problem, exact_case(problem, grid), grid) < 2e-3


@pytest.mark.parametrize("name", SMALL_GRIDS)
def test_dropping_or_flipping_any_term_breaks_the_equations(name):
    problem, grid, fields = solved(name, find_problem(name, {}).default_grid)
    assert worst_relative_residual(problem, fields, grid).max() < problem.residual_limit
    (output,) = problem.outputs
    for term in problem.equations(fields, Calculus(grid, fields[output]))[output]:
        for factor in (0, -1):

            class Broken(type(problem)):
                def equations(self, fields, d, term=term, factor=factor):
                    terms = super().equations(fields, d)[output]
                    return {output: terms | {term: factor * terms[term]}}

            assert worst_relative_residual(Broken(), fields, grid).min() > 0.1


@pytest.mark.parametrize("name", ["darcy", "burgers"])
def test_a_seed_and_an_index_name_one_function_on_every_grid(name):
    problem = find_problem(name, {})
    coarse = problem.layout.grid(SMALL_GRIDS[name])
    (fine,) = draw(problem, coarse.refined(3), SAMPLES).values()
    (alone,) = draw(problem, coarse, SAMPLES[2:]).values()
    torch.testing.assert_close(coarse.refined(3).restrict(fine, coarse)[2:], alone)
    assert not torch.equal(fine[0], fine[1])


def test_a_dies_power_is_the_same_on_every_grid():
    watts = []
    for side in (33, 65, 200):
        _, grid, fields = solved("thermal", {"x": side, "y": side})
        watts.append(fields["power"].sum(dim=(1, 2)) * grid["x"].spacing ** 2)
    torch.testing.assert_close(watts[0], watts[2], rtol=2e-3, atol=0)
    torch.testing.assert_close(watts[1], watts[2], rtol=1e-3, atol=0)
    assert 5 < fields["temperature"].max() < 100


@pytest.mark.parametrize("high", [12, 3000])
def test_darcy_agrees_with_a_matrix_assembled_node_by_node(high):
    _, grid, fields = solved("darcy", {"x": 15, "y": 22}, high=high, forcing=2)
    a, index = fields["permeability"][0].numpy(), np.arange(grid.size).reshape(grid.shape)
    matrix, right = sparse.lil_matrix((grid.size, grid.size)), np.zeros(grid.size)
    for (i, j), row in np.ndenumerate(index):
        if i in (0, 14) or j in (0, 21):
            matrix[row, row] = 1
            continue
        right[row] = 2
        for di, dj, h in ((1, 0, 1 / 14), (-1, 0, 1 / 14), (0, 1, 1 / 21), (0, -1, 1 / 21)):
            face = np.sqrt(a[i, j] * a[i + di, j + dj]) / h**2
            matrix[row, row] += face
            matrix[row, index[i + di, j + dj]] = -face
    wanted = torch.from_numpy(spsolve(matrix.tocsc(), right)).view(1, *grid.shape)
    assert relative_l2(fields["pressure"][:1], wanted) < 1e-8


def test_burgers_agrees_with_an_adaptive_integrator():
    _, grid, fields = solved("burgers", {"t": 101, "x": 256})
    k = 2j * np.pi * np.arange(129)

    def slope(t, u):
        return -u * np.fft.irfft(k * np.fft.rfft(u)) + 0.01 * np.fft.irfft(k**2 * np.fft.rfft(u))

    times = grid["t"].coordinates.numpy()
    wanted = solve_ivp(slope, (0, 1), fields["u0"][0, 0], "DOP853", times, rtol=1e-10, atol=1e-12)
    assert relative_l2(fields["u"][:1], torch.from_numpy(wanted.y.T)[None]) < 1e-6


@pytest.mark.parametrize("name", SMALL_GRIDS)
def test_a_solution_does_not_depend_on_its_batch(name):
    problem, grid, fields = solved(name, find_problem(name, {}).default_grid)
    inputs = select({key: fields[key] for key in problem.inputs}, slice(1, 2))
    for output, alone in solve(problem, inputs, grid).items():
        assert relative_l2(alone, fields[output][1:2]) < 1e-7


def test_the_plate_agrees_with_newtons_method_on_its_equations():
    problem, grid, fields = solved("thermoelastic", {"x": 17, "y": 21})
    inputs = {name: fields[name] for name in problem.inputs}
    newton, _ = refine(problem, inputs | problem.layout.first_guess(inputs, grid), grid, 1e-8)
    assert distance(problem.layout, newton, fields).max() < 1e-7


def test_without_coupling_heat_and_stretching_ignore_each_other():
    problem, grid, apart = solved("thermoelastic", {"x": 17, "y": 17}, coupling=0)
    hotter = problem.solve(apart | {"heat": 2 * apart["heat"]}, grid)
    torch.testing.assert_close(hotter["temperature"], 2 * apart["temperature"])
    torch.testing.assert_close(hotter["u_x"], apart["u_x"])
    coupled = solved("thermoelastic", {"x": 17, "y": 17})[2]
    assert all(relative_l2(coupled[name], apart[name]).mean() > 0.05 for name in problem.outputs)
