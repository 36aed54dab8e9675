"""The Kolmogorov solver against exponax, each at its quickest setting for the same error."""

from collections.abc import Callable
from functools import partial
from typing import Any

import exponax
import jax
import numpy as np
import torch

from benchmarks.harness import agree, race, record
from physfeed.numerics.batches import relative_l2
from physfeed.numerics.resampling import resampled
from physfeed.problems.builtin.navier_stokes import NavierStokes
from physfeed.problems.running import draw

FRAMES, COUNT, CHECKED = 16, 16, 4
Solver = Callable[[], np.ndarray]


def _ours(problem: NavierStokes, side: int, count: int) -> Solver:
    grid = problem.layout.grid({"t": FRAMES + 1, "x": side, "y": side})
    inputs = draw(problem, grid, [(0, 0, index) for index in range(count)])
    return lambda: problem.solve(inputs, grid)["vorticity"].numpy()


def _peer(problem: NavierStokes, side: int, substeps: int, order: int, count: int) -> Solver:
    grid = problem.layout.grid({"t": FRAMES + 1, "x": side, "y": side})
    starts = draw(problem, grid, [(0, 0, index) for index in range(count)])["start"].numpy()
    stepper = exponax.stepper.KolmogorovFlowVorticity(
        2,
        2 * np.pi,
        side,
        grid["t"].spacing / substeps,
        diffusivity=1 / problem.reynolds,
        convection_scale=-1.0,  # its stream function has the opposite sign
        drag=0.0,
        injection_mode=problem.wavenumber,
        order=order,
    )
    frames = exponax.rollout(exponax.RepeatedStepper(stepper, substeps), FRAMES, include_init=True)
    solver = jax.jit(jax.vmap(frames))
    return lambda: np.asarray(solver(starts))[:, :, 0]


def row(reynolds: float, side: int, peer_sides: list[int]) -> dict[str, Any]:
    problem = NavierStokes(reynolds=reynolds, duration=2.0)
    truth = torch.tensor(_peer(problem, 2 * side, side // 4, 4, CHECKED)())
    fine = problem.layout.grid({"t": FRAMES + 1, "x": 2 * side, "y": 2 * side})

    def error(solver: Solver) -> float:
        found = torch.tensor(solver())
        grid = fine.with_points({"x": found.shape[2], "y": found.shape[3]})
        return float(relative_l2(resampled(found, grid, fine), truth).mean())

    ours = error(_ours(problem, side, CHECKED))
    # The peer may be up to a fifth less accurate. On each grid it takes the fewest steps that do,
    # and that blow up on none of the flows.
    peers, errors = {}, {}
    for points in peer_sides:
        for order in (4, 3):
            for substeps in range(side // 24, side // 6):
                build = partial(_peer, problem, points, substeps, order)
                if (found := error(build(CHECKED))) <= 1.2 * ours:
                    if not np.abs(build(COUNT)()).max() < 1e3:
                        continue
                    name = f"exponax, {points}², order {order}, {substeps} steps a frame"
                    peers[name], errors[name] = build(COUNT), found
                    break
    seconds = race({**peers, "physfeed": _ours(problem, side, COUNT)}, rounds=3)
    best = min(peers, key=seconds.__getitem__)
    return {
        "work": f"{COUNT} flows, Re {reynolds:g}, {side}²",
        "peer": best,
        "peer_s": seconds[best],
        "physfeed_s": seconds["physfeed"],
        "speedup": seconds[best] / seconds["physfeed"],
        "physfeed_error": agree("the flow", ours, 1e-2),
        "peer_error": errors[best],
    }


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    record("flow", [row(40, 64, [64, 72]), row(150, 128, [128, 144])])


if __name__ == "__main__":
    main()
