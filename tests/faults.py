"""Faults to plant in each built-in problem. Run as a script, it prints docs/gates.md's table."""

import math
import re
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest.mock import patch

import torch
import torch.nn.functional as F
import zarr
from conftest import QUIET, make_store

from physfeed.data.spec import DatasetSpec
from physfeed.gates.config import GateSettings
from physfeed.gates.job import judge
from physfeed.numerics.grid import Grid
from physfeed.numerics.stepping import Etdrk4
from physfeed.problems.builtin import burgers, darcy, thermoelastic
from physfeed.problems.lookup import problem_class

CLEAN = {
    "thermal": {"x": 33, "y": 33},
    "darcy": {"x": 33, "y": 33},
    "burgers": {"t": 64, "x": 64},
    "diffusion_reaction": {"t": 11, "x": 49, "y": 49},
    "thermoelastic": {"x": 33, "y": 33},
}
STEADY, TRANSIENT = ("thermal", "darcy"), ("burgers", "diffusion_reaction")
WALLED = (*STEADY, "diffusion_reaction", "thermoelastic")
FEW, THOUSAND = {"train": 4, "val": 2, "test": 2}, {"train": 900, "val": 50, "test": 50}


@dataclass
class Fault:
    kind: str
    problem: str
    cause: str
    """What the failure message must say."""
    solver: object = None
    """A function of (solve, inputs, grid) that stands in for the solver."""
    stored: object = None
    """A function that edits each stored output array."""
    patches: list = field(default_factory=list)
    settings: dict = field(default_factory=dict)


def outputs(change):
    return lambda solve, inputs, grid: {n: change(f) for n, f in solve(inputs, grid).items()}


def stepping(linear=1.0, nonlinear=1.0, step=1.0):
    original = Etdrk4.__init__

    def scaled(self, decay, factor, function, size):
        original(self, decay * linear, factor * nonlinear, function, size * step)

    return [(Etdrk4, "__init__", scaled)]


def regrid(grid, change):
    return Grid(tuple(change(axis) if axis.kind == "walled" else axis for axis in grid.axes))


def longer(solve, inputs, grid):
    return solve(inputs, regrid(grid, lambda axis: replace(axis, length=1.05 * axis.length)))


def resized(field, cells):
    """With `cells` more on every wall, as copies of the wall, or with that many fewer."""
    flat = field.flatten(0, -3)
    return F.pad(flat, [cells] * 4, mode="replicate").unflatten(0, field.shape[:-2])


def shifted_walls(cells):
    def solver(solve, inputs, grid):
        def moved(axis):
            return replace(
                axis, points=axis.points + 2 * cells, length=axis.length + 2 * cells * axis.spacing
            )

        solved = solve({n: resized(f, cells) for n, f in inputs.items()}, regrid(grid, moved))
        return {name: resized(field, -cells) for name, field in solved.items()}

    return solver


def periodic_walls(solve, inputs, grid):
    """The middle of three by three copies, where each wall meets the opposite side's field."""
    count = grid["x"].intervals
    index = torch.arange(3 * count + 1) % count
    wide = regrid(grid, lambda axis: replace(axis, points=len(index), length=3 * axis.length))
    solved = solve({n: f[..., index, :][..., index] for n, f in inputs.items()}, wide)
    return {n: f[..., count : 2 * count + 1, count : 2 * count + 1] for n, f in solved.items()}


def jacobi(solve, inputs, grid):
    source = inputs["power"] * grid["x"].spacing ** 2 / 0.075
    u = torch.zeros_like(source)
    for _ in range(1000):
        around = u[:, 2:, 1:-1] + u[:, :-2, 1:-1] + u[:, 1:-1, 2:] + u[:, 1:-1, :-2]
        u[:, 1:-1, 1:-1] = (around + source[:, 1:-1, 1:-1]) / 4
    return {"temperature": u}


def one_sample(factor):
    def edit(values):
        if values.shape[0] > 100:  # a block of the dataset, and not a solve by the gates
            values[77:78] = values[77:78] * factor
        return values

    return edit


def repeat_frame(values):
    values[:, 5] = values[:, 4]
    return values


def out_of_step(values):
    values[:] = values[:][[*range(1, values.shape[0]), 0]]
    return values


def solved_with(problem, **parameters):
    cls = problem_class(problem)
    solve, other = cls.solve, cls().model_copy(update=parameters)
    return lambda _, *given: solve(other, *given)


def unloaded(solve, inputs, grid):
    return solve(inputs | {"load_x": 0 * inputs["load_x"]}, grid)


def faults():
    for kind, cause, solver in (
        ("coefficient off by 2×", "coupling = 0.5", solved_with("thermoelastic", coupling=0.5)),
        ("coefficient off by 5%", "coupling = 1.05", solved_with("thermoelastic", coupling=1.05)),
        ("term dropped", "coupling = 0\\b", solved_with("thermoelastic", coupling=0)),
        ("term dropped", "'load' by 0", unloaded),
        ("term flipped", "coupling = -1", solved_with("thermoelastic", coupling=-1)),
        ("wrong length or end time", "'(conduction|stiffness)' by 0.9", longer),
    ):
        yield Fault(kind, "thermoelastic", cause, solver)
    single = {"grid": {"t": 161, "x": 32}, "samples": None}
    for kind, cause, solver in (
        ("coefficient off by 2×", "'advection' by 2", solved_with("convection", beta=60)),
        ("coefficient off by 5%", "'advection' by 1.05", solved_with("convection", beta=31.5)),
        ("term dropped", "'advection' by 0", solved_with("convection", beta=0)),
        ("term flipped", "'advection' by -1", solved_with("convection", beta=-30)),
        ("repeated frame", "repeated_frames:", outputs(repeat_frame)),
    ):
        yield Fault(kind, "convection", cause, solver, settings=single)
    loose = [(thermoelastic, "SWEEPS", 2)]
    yield Fault("unconverged solve", "thermoelastic", "unconverged", patches=loose)
    for name in STEADY:
        term = "'(conduction|flow)'"
        yield Fault("coefficient off by 2×", name, f"{term} by 2\\b", outputs(lambda u: u / 2))
        yield Fault("coefficient off by 5%", name, f"{term} by 1.05", outputs(lambda u: u / 1.05))
        yield Fault("term dropped", name, "'(power|forcing)' by 0", outputs(lambda u: u * 0))
        yield Fault("term dropped", name, "not finite", outputs(lambda u: u / 0))
        yield Fault("term flipped", name, f"{term} by -1", outputs(lambda u: -u))
        yield Fault("wrong length or end time", name, f"{term} by 0.907", longer)
    for name in TRANSIENT:
        for part, term in (("linear", "'diffusion'"), ("nonlinear", "'(advection|reaction)'")):
            for kind, factor, shown in (
                ("coefficient off by 2×", 2, "(2|1.9\\d)"),
                ("coefficient off by 5%", 1.05, "1.0[45]"),
                ("term dropped", 0, "0"),
                ("term flipped", -1, "-(1|0.9\\d+)"),
            ):
                unstable = (
                    "|unstable" if (part, factor) in (("linear", -1), ("nonlinear", -1)) else ""
                )
                yield Fault(
                    kind,
                    name,
                    f"{term} by {shown}\\b{unstable}",
                    patches=stepping(**{part: factor}),
                )
        yield Fault(
            "wrong length or end time", name, "'change' by 0.96", patches=stepping(step=1.04)
        )
        for where in ("solver", "stored"):
            edit = outputs(repeat_frame) if where == "solver" else repeat_frame
            # Few enough frames that the fifth is a stored one.
            settings = {"grid": {**CLEAN[name], "t": 101 if name == "burgers" else 41}}
            yield Fault(
                "repeated frame", name, "repeated_frames:", settings=settings, **{where: edit}
            )
    yield Fault(
        "wrong length or end time",
        "burgers",
        "'diffusion' by 0.9",
        patches=stepping(1.1**-2, 1.1**-1),
    )
    yield Fault("wrong length or end time", "diffusion_reaction", "'diffusion' by 0.9", longer)

    for name in WALLED:
        for cells in (1, -1):
            yield Fault(
                "walls shifted by a cell", name, "(shifted|off) by a cell", shifted_walls(cells)
            )
        # Coupled, a plate of three times the size would heat up without limit.
        mild = {"parameters": {"coupling": 0}} if name == "thermoelastic" else {}
        yield Fault(
            "walls treated as periodic", name, "periodic|wrong type", periodic_walls, settings=mild
        )
        yield Fault("axes swapped", name, "x and y are swapped", outputs(lambda u: u.mT))
    swap = {"stored": lambda values: values.__setitem__(..., values[:].swapaxes(1, 2))}
    yield Fault("axes swapped", "burgers", "t and x are swapped", **swap)
    yield Fault("unconverged solve", "thermal", "unconverged", jacobi)
    yield Fault("unconverged solve", "darcy", "unconverged", patches=[(darcy, "TOLERANCE", 1e-3)])
    reckless = [(burgers.Burgers, "longest_step", lambda self: None)]
    settings = {"grid": {"t": 9, "x": 256}, "parameters": {"start": "rough", "viscosity": 0.003}}
    yield Fault(
        "unstable or under-resolved", "burgers", "unstable", patches=reckless, settings=settings
    )

    for name, grid in CLEAN.items():
        coarse = {axis: 8 if name == "burgers" else 7 for axis in grid if axis != "t"}
        yield Fault(
            "unstable or under-resolved", name, "under-resolved", settings={"grid": grid | coarse}
        )
        # Small, to be quick; the label error that this brings is not what is under test.
        small = {axis: 17 if axis != "t" else 6 for axis in grid} | (
            {"x": 48} if name == "burgers" else {}
        )
        many = {
            "samples": THOUSAND,
            "grid": small,
            "parameters": {"duration": 0.5} if name in TRANSIENT else {},
        }
        for factor, check in ((1e6, "magnitude"), (math.nan, "finite")):
            kind, cause = (
                "one huge or NaN sample in 1000",
                f"{check}: .*\n  worst sample: \\d*\n  . failing: 77",
            )
            yield Fault(kind, name, cause, stored=one_sample(factor), settings=many)
            yield Fault(kind, name, cause, outputs(one_sample(factor)), settings=many)
        yield Fault("inputs and outputs out of step", name, "out of step by", outputs(out_of_step))
        yield Fault("inputs and outputs out of step", name, "out of step", stored=out_of_step)
        leak = [(DatasetSpec, "name_of", lambda self, sample: (0, 0, sample % 7))]
        yield Fault(
            "test sample also in train", name, r"7 \(test\) repeats 0 \(train\)", patches=leak
        )


def failures(fault, folder):
    """The message of every check that fails."""
    with ExitStack() as stack:
        patches = list(fault.patches)
        if fault.solver:
            cls = problem_class(fault.problem)
            solve = cls.solve
            patches.append(
                (cls, "solve", lambda self, *given: fault.solver(solve.__get__(self), *given))
            )
        for owner, name, value in patches:
            stack.enter_context(patch.object(owner, name, value))
        stack.callback(burgers._stepper.cache_clear)
        burgers._stepper.cache_clear()
        settings = {"grid": CLEAN.get(fault.problem), "samples": FEW} | fault.settings
        store = make_store(Path(folder) / "data.zarr", fault.problem, **settings)
        for name in store.layout.outputs if fault.stored else ():
            fault.stored(zarr.open_group(store.path)[name])
        verdicts = judge(store, GateSettings(), QUIET)
    return "\n".join(str(verdict) for verdict in verdicts if verdict.status == "failed")


def clean(problem, seed):
    return Fault("none", problem, "", settings={"seed": seed, "samples": FEW | {"train": 12}})


def main():
    planted, caught = Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for fault in faults():
            planted[fault.kind, fault.problem] += 1
            caught[fault.kind, fault.problem] += bool(
                re.search(fault.cause, failures(fault, folder))
            )
        names = [*CLEAN, "convection"]
        print(f"| Fault | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
        for kind in dict.fromkeys(kind for kind, _ in planted):
            cells = (
                f"{caught[kind, p]} / {planted[kind, p]}" if planted[kind, p] else "–"
                for p in names
            )
            print(f"| {kind} | {' | '.join(cells)} |")
        print(f"Caught {caught.total()} of {planted.total()}.", flush=True)
        for problem in CLEAN:
            alarms = [failures(clean(problem, seed), folder) for seed in range(100)]
            print(
                f"{problem}: {sum(map(bool, alarms))} false alarms in 100 seeds",
                *filter(None, alarms),
                flush=True,
            )


if __name__ == "__main__":
    main()
