"""The three solvers against exponax, scipy's splu and pyamg."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyamg
from scipy.sparse.linalg import splu

from benchmarks.harness import agree, race, record
from benchmarks.matrices import five_point
from physfeed.data.spec import CHUNK_POINTS
from physfeed.numerics.batches import pieces, select
from physfeed.numerics.grid import Fields, Grid
from physfeed.problems.base import Problem
from physfeed.problems.lookup import find_problem
from physfeed.problems.running import draw

Row = dict[str, Any]
CHECKED = 24
# The quickest settings for these symmetric matrices: about twice as fast as the defaults.
factor = partial(
    splu, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
)


def _setting(name: str, points: dict[str, int], count: int) -> tuple[Problem, Grid, Fields]:
    problem = find_problem(name, {})
    grid = problem.layout.grid(points)
    return problem, grid, draw(problem, grid, [(0, 0, index) for index in range(count)])


def _ours(problem: Problem, grid: Grid, inputs: Fields, count: int) -> Iterator[np.ndarray]:
    """In the blocks that generation uses. Like the peers, it keeps no block once it is done."""
    for block in pieces(range(count), max(1, CHUNK_POINTS // grid.size)):
        (field,) = problem.solve(select(inputs, slice(block.start, block.stop)), grid).values()
        yield field.numpy()


def _drain(solver: Callable[[], Iterator[np.ndarray]]) -> Callable[[], None]:
    def run() -> None:
        for _ in solver():
            pass

    return run


def _first(solver: Callable[[], Iterator[np.ndarray]], count: int) -> np.ndarray:
    blocks: list[np.ndarray] = []
    for block in solver():
        blocks.append(np.asarray(block))
        if sum(map(len, blocks)) >= count:
            break
    return np.concatenate(blocks)[:count]


def _errors(found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    gap, size = (np.linalg.norm(a.reshape(len(a), -1), axis=1) for a in (found - wanted, wanted))
    return gap / size


def _row(work: str, seconds: dict[str, float], **more: float) -> Row:
    ours = seconds.pop("physfeed")
    peer = min(seconds, key=seconds.__getitem__)
    print(work, seconds, file=sys.stderr)
    timing = {"peer": peer, "peer_s": seconds[peer], "physfeed_s": ours}
    return {"work": work, **timing, "speedup": seconds[peer] / ours, **more}


def thermal(side: int, count: int = 1200) -> Row:
    problem, grid, inputs = _setting("thermal", {"x": side, "y": side}, count)
    sheet = np.full((side, side), problem.conductance / problem.length**2)
    power = np.ascontiguousarray(inputs["power"].numpy()[:, 1:-1, 1:-1])

    def direct(size: int) -> Iterator[np.ndarray]:
        lu = factor(five_point(sheet).T)
        for start in range(0, count, size):
            block = power[start : start + size]
            yield lu.solve(block.reshape(len(block), -1).T).T.reshape(block.shape)

    ours = partial(_ours, problem, grid, inputs, count)
    gap = _errors(_first(ours, CHECKED)[:, 1:-1, 1:-1], _first(partial(direct, 8), CHECKED)).max()
    peers = {f"splu, {size} at once": _drain(partial(direct, size)) for size in (8, 32)}
    seconds = race({**peers, "physfeed": _drain(ours)}, rounds=3)
    return _row(f"{count} dies, {side}²", seconds, difference=agree("thermal", gap, 1e-10))


def darcy(side: int, count: int) -> Row:
    problem, grid, inputs = _setting("darcy", {"x": side, "y": side}, count)
    fields, ones = inputs["permeability"].numpy(), np.ones((side - 2) ** 2)

    def multigrid(build: Any, accel: str | None, matrix: Any) -> np.ndarray:
        return build(matrix).solve(ones, tol=1e-8, accel=accel)

    methods: dict[str, Callable[[Any], np.ndarray]] = {
        "splu": lambda matrix: factor(matrix.T).solve(ones),
        "pyamg Ruge-Stuben + CG": partial(multigrid, pyamg.ruge_stuben_solver, "cg"),
        "pyamg Ruge-Stuben": partial(multigrid, pyamg.ruge_stuben_solver, None),
        "pyamg aggregation + CG": partial(multigrid, pyamg.smoothed_aggregation_solver, "cg"),
    }

    def peer(name: str, samples: int) -> Iterator[np.ndarray]:
        return (methods[name](five_point(a))[None] for a in fields[:samples])

    trial = race({name: _drain(partial(peer, name, 2)) for name in methods}, rounds=1)
    best = min(trial, key=trial.__getitem__)
    ours = partial(_ours, problem, grid, inputs, count)
    found = _first(ours, CHECKED)[:, 1:-1, 1:-1].reshape(CHECKED, -1)
    images = np.stack([five_point(a) @ u for a, u in zip(fields, found, strict=False)])
    residual = agree("darcy's residual", _errors(images, np.ones_like(images)).max(), 1e-8)
    gap = agree("darcy", _errors(found[:4], _first(partial(peer, best, 4), 4)).max(), 1e-7)
    seconds = race({best: _drain(partial(peer, best, count)), "physfeed": _drain(ours)}, 3, warm=0)
    return _row(f"{count} Darcy solves, {side}²", seconds, difference=gap, physfeed_error=residual)


def burgers(count: int = 1200) -> Row:
    import exponax
    import jax

    jax.config.update("jax_enable_x64", True)
    problem, grid, inputs = _setting("burgers", {"t": 101, "x": 256}, count)
    starts = jax.numpy.asarray(inputs["u0"].numpy())

    def rollout(points: int, substeps: int, conservative: bool = True) -> Any:
        stepper = exponax.stepper.Burgers(
            1, 1.0, points, 0.01 / substeps, diffusivity=0.01, order=4, conservative=conservative
        )
        if substeps > 1:
            stepper = exponax.RepeatedStepper(stepper, substeps)
        return jax.jit(jax.vmap(exponax.rollout(stepper, 100, include_init=True)))

    def peer(solver: Any, size: int) -> Iterator[np.ndarray]:
        for start in range(0, count, size):
            yield solver(starts[start : start + size]).block_until_ready()[:, :, 0]

    checked = 240
    finer = draw(problem, grid.with_points({"x": 512}), [(0, 0, i) for i in range(checked)])
    truth = np.asarray(rollout(512, 8)(finer["u0"].numpy()))[:, :, 0, ::2]
    solver, ours = rollout(256, 1), partial(_ours, problem, grid, inputs, count)
    theirs = _errors(_first(partial(peer, solver, 60), checked), truth).mean()
    error = agree("burgers", _errors(_first(ours, checked), truth).mean(), 1.05 * theirs)
    peers = {f"exponax, {n} at once": _drain(partial(peer, solver, n)) for n in (24, 60, 200)}
    seconds = race({**peers, "physfeed": _drain(ours)})
    return _row(f"{count} Burgers, 256x101", seconds, physfeed_error=error, peer_error=theirs)


def main() -> None:
    record("solvers", [burgers(), thermal(65), thermal(257), darcy(85, 1200), darcy(421, 100)])


if __name__ == "__main__":
    main()
