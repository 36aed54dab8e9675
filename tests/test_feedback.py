import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from physfeed.feedback import estimate
from physfeed.feedback.correction import corrected, default_correction
from physfeed.feedback.estimate import assess, distance, meets, refine
from physfeed.feedback.newton import solve
from physfeed.numerics.batches import relative_l2
from physfeed.numerics.krylov import Effort
from physfeed.problems.lookup import find_problem
from physfeed.problems.running import draw, stepping_grid
from physfeed.training.config import Physics

GRIDS = {"thermal": {"x": 33, "y": 25}, "darcy": {"x": 33, "y": 25}, "burgers": {"t": 41, "x": 64}}


def case(name, size=0.02, rough=0.0, seed=0, points=None, **parameters):
    """True fields, and wrong ones that borrow from the next sample's solution."""
    problem = find_problem(name, parameters)
    grid = problem.layout.grid(points or GRIDS[name])
    inputs = draw(problem, grid, [(seed, 0, index) for index in range(4)])
    ((output, truth),) = solve(problem, inputs, grid).items()
    moved = truth - problem.layout.first_guess(inputs, grid)[output]
    noise = torch.randn(truth.shape, generator=torch.Generator().manual_seed(seed))
    wrong = truth + size * (moved.roll(1, 0) + rough * truth.std() * noise)
    wrong = inputs | problem.layout.impose(inputs | {output: wrong}, grid)
    return problem, grid, inputs | {output: truth}, wrong


@pytest.mark.parametrize(("name", "iterations"), [("thermal", 1), ("darcy", 8), ("burgers", 12)])
@pytest.mark.parametrize("factor", [1, 4])
def test_the_default_correction_needs_no_more_iterations_on_a_finer_grid(name, iterations, factor):
    points = {axis: count * factor for axis, count in GRIDS[name].items()}
    problem, grid, truth, wrong = case(name, points=points)
    ((output, delta),) = default_correction(problem, wrong, grid, Effort(iterations)).value.items()
    assert relative_l2(delta, wrong[output] - truth[output]).max() < 0.03


@pytest.mark.parametrize("high", [12, 300, 3000])
def test_the_training_target_is_much_nearer_the_truth_at_any_contrast(high):
    problem, grid, truth, wrong = case("darcy", high=high)
    wrong["pressure"] += 0.1 * truth["pressure"]
    target = corrected(problem, wrong, grid, Physics().effort).value
    left = distance(problem.layout, target, truth) / distance(problem.layout, wrong, truth)
    assert left.max() < 0.2


@pytest.mark.parametrize("size", [3e-3, 0.1, 1.0])
@pytest.mark.parametrize("name", GRIDS)
def test_the_estimate_is_the_true_error(name, size):
    problem, grid, truth, wrong = case(name, size)
    found = assess(problem, wrong, grid).estimate
    torch.testing.assert_close(found, distance(problem.layout, wrong, truth), rtol=0.1, atol=0)


@given(
    st.sampled_from([("thermal", {}), ("darcy", {}), ("darcy", {"high": 3000})]),
    st.floats(-5, 0.5),
    st.sampled_from([0.0, 1.0]),
    st.integers(0, 1000),
)
def test_the_bound_is_never_below_the_true_error(setting, exponent, rough, seed):
    problem, grid, truth, wrong = case(setting[0], 10**exponent, rough, seed, **setting[1])
    found, error = assess(problem, wrong, grid), distance(problem.layout, wrong, truth)
    assert (found.bound >= error * (1 - 1e-4)).all()
    torch.testing.assert_close(found.estimate, error, rtol=0.2, atol=0)


@pytest.mark.parametrize(
    ("name", "points"),
    [("burgers", {"t": 4, "x": 64}), ("diffusion_reaction", {"t": 6, "x": 17, "y": 17})],
)
def test_frames_far_apart_are_still_judged_against_the_solver(name, points):
    problem = find_problem(name, {})
    grid = problem.layout.grid(points)
    steps, inputs = stepping_grid(problem, grid), draw(problem, grid, [(0, 0, 0), (0, 0, 1)])
    truth = {n: steps.restrict(f, grid) for n, f in solve(problem, inputs, steps).items()}
    wrong = {n: f + 0.005 * (f - f[:, :1]).roll(1, 0) for n, f in truth.items()}
    found = assess(problem, inputs | wrong, grid).estimate
    torch.testing.assert_close(found, distance(problem.layout, wrong, truth), rtol=0.1, atol=0)


def test_an_unconverged_estimate_is_nan_but_the_bound_still_holds(monkeypatch):
    monkeypatch.setattr(estimate, "EFFORT", Effort(1, 0.03))
    problem, grid, truth, wrong = case("darcy", high=3000)
    found = assess(problem, wrong, grid)
    assert found.estimate.isnan().all()
    assert (found.bound >= distance(problem.layout, wrong, truth)).all()


@pytest.mark.parametrize(
    ("name", "tolerance"), [("thermal", 1e-9), ("darcy", 1e-7), ("burgers", 1e-4)]
)
def test_refining_meets_a_tolerance(name, tolerance):
    problem, grid, truth, wrong = case(name, 0.3)
    refined, found = refine(problem, wrong, grid, tolerance)
    assert meets(found, tolerance).all()
    assert distance(problem.layout, refined, truth).max() <= tolerance
