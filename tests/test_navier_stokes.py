import numpy as np
import pytest
import torch
from conftest import QUIET, make_store
from faults import stepping
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from physfeed.feedback.correction import corrected
from physfeed.feedback.residual import worst_relative_residual
from physfeed.gates.config import GateSettings
from physfeed.gates.job import judge
from physfeed.numerics.batches import relative_l2
from physfeed.numerics.grid import Grid, Span
from physfeed.numerics.krylov import Effort
from physfeed.numerics.resampling import resampled
from physfeed.problems.builtin.navier_stokes import NavierStokes
from physfeed.problems.running import draw

FLOW = NavierStokes(duration=0.5, burn_in=2)
SAMPLES = [(0, 0, 0), (0, 0, 1)]


def solved(side, frames=17):
    grid = FLOW.layout.grid({"t": frames, "x": side, "y": side})
    inputs = draw(FLOW, grid, SAMPLES)
    return grid, inputs | FLOW.solve(inputs, grid)


def test_it_agrees_with_an_adaptive_integrator_of_the_plain_form():
    _, fields = solved(96, frames=33)
    k = np.fft.fftfreq(96, 1 / 96)
    kx, ky = k[:, None], k[None, :]
    squares, forcing = kx**2 + ky**2, -4 * np.cos(4 * np.arange(96) * 2 * np.pi / 96)

    def slope(t, flat):
        w = np.fft.fft2(flat.reshape(96, 96))
        stream = w / np.where(squares, squares, 1)
        parts = (1j * ky * stream, -1j * kx * stream, 1j * kx * w, 1j * ky * w, -squares * w)
        u, v, wx, wy, laplacian = np.fft.ifft2(parts).real
        return (laplacian / 40 + forcing - u * wx - v * wy).ravel()

    end = solve_ivp(slope, (0, 0.5), fields["start"][0].flatten(), rtol=1e-8, atol=1e-9).y[:, -1]
    assert relative_l2(fields["vorticity"][:1, -1], torch.from_numpy(end).view(1, 96, 96)) < 1e-4


def test_a_stream_carries_vorticity_downstream():
    """ω = −cos y is the flow u = sin y. At y = π/2 it moves a faint ripple towards larger x."""
    grid = FLOW.layout.grid({"t": 3, "x": 32, "y": 32})
    x, y = map(grid.coordinate, "xy")
    start = -torch.cos(y) + 1e-3 * torch.sin(8 * x)
    problem = FLOW.model_copy(update={"reynolds": 1000.0})
    end = problem.solve({"start": start, "forcing": 0 * y}, grid)["vorticity"][0, -1, :, 8]
    wanted = 1e-3 * torch.sin(8 * (x.flatten() - 0.5))
    assert torch.cosine_similarity(end - end.mean(), wanted, dim=0) > 0.95


def test_a_start_is_one_function_on_every_grid():
    coarse, fine = (FLOW.layout.grid({"t": 3, "x": side, "y": side}) for side in (20, 60))
    first, second = (draw(FLOW, grid, SAMPLES)["start"] for grid in (coarse, fine))
    torch.testing.assert_close(fine.restrict(second, coarse), first)
    assert relative_l2(first[:1], first[1:]) > 0.3


def failed(folder, side):
    settings = {
        "parameters": {"duration": 0.5, "burn_in": 2},
        "samples": {"train": 2, "val": 0, "test": 0},
    }
    store = make_store(
        folder / "a.zarr", "navier_stokes", grid={"t": 9, "x": side, "y": side}, **settings
    )
    return {v.check for v in judge(store, GateSettings(), QUIET) if v.status == "failed"}


def test_a_resolved_flow_passes_and_a_coarse_one_does_not(tmp_path):
    assert not failed(tmp_path / "fine", 80)
    assert "resolved_spectrum" in failed(tmp_path / "coarse", 32)


def test_a_wrong_viscosity_breaks_the_decay_and_both_budgets(tmp_path, monkeypatch):
    for patch in stepping(linear=3):
        monkeypatch.setattr(*patch)
    assert {"exact_solution", "energy_budget", "enstrophy_budget"} <= failed(tmp_path, 80)


def test_a_flow_run_backwards_breaks_the_equations():
    grid, fields = solved(80)
    assert worst_relative_residual(FLOW, fields, grid).max() < FLOW.residual_limit
    flipped = fields | {"vorticity": fields["vorticity"].flip(1)}
    assert worst_relative_residual(FLOW, flipped, grid).min() > 0.5


def test_one_iteration_of_the_correction_calls_no_solver(monkeypatch):
    grid, fields = solved(64)
    truth = fields["vorticity"]
    wrong = fields | {"vorticity": truth + 0.1 * grid.coordinate("t") * grid.coordinate("x").sin()}
    assert (
        relative_l2(corrected(FLOW, wrong, grid, Effort(50, 0.1)).value["vorticity"], truth).max()
        < 1e-9
    )
    monkeypatch.delattr(NavierStokes, "solve")
    early = (slice(None), slice(1, 4))
    before = relative_l2(wrong["vorticity"][early], truth[early])
    after = corrected(FLOW, wrong, grid, Effort(1, 0.1)).value["vorticity"]
    assert (relative_l2(after[early], truth[early]) < 0.7 * before).all()


@given(st.integers(7, 40), st.integers(3, 40), st.floats(0, 6))
def test_resampling_is_exact_for_a_wave_that_the_grid_holds(source, target, phase):
    grids = [Grid.over({"x": Span("periodic", 2.0)}, {"x": n}) for n in (source, target)]
    have, wanted = (torch.sin(3 * np.pi * grid.coordinate("x") + phase) for grid in grids)
    assert (resampled(have, *grids) - wanted).abs().max() == pytest.approx(0, abs=1e-12)
