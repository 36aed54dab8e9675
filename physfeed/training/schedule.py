"""What a method means: its stages, and how its labels are spent. Checked before any job starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from physfeed.data.spec import MAX_POINTS, DatasetSpec
from physfeed.errors import PhysfeedError, nearest
from physfeed.models.config import mode_counts
from physfeed.numerics.grid import Grid
from physfeed.problems.windows import require_memoryless
from physfeed.training.config import Growth, PseudoLabels, Ramp, Stage, Training

VALIDATION_LIMIT = 128
GROWTH_STEP = 4
# Levenberg–Marquardt holds a Jacobian of points × weights, and a square matrix of the points.
MAX_JACOBIAN, MAX_ROWS = 2**27, 2**13


def _ramp(ramp: Ramp, target: DatasetSpec) -> list[Stage]:
    end = target.parameters.get(ramp.parameter)
    if not isinstance(end, float):
        numbers = [name for name, value in target.parameters.items() if isinstance(value, float)]
        raise PhysfeedError(
            f"ramp.parameter '{ramp.parameter}' is no number of the problem's. "
            + nearest(ramp.parameter, numbers)
        )
    if ramp.geometric and ramp.start * end <= 0:
        raise PhysfeedError(f"a geometric ramp cannot go from {ramp.start:g} to {end:g}")
    values = (np.geomspace if ramp.geometric else np.linspace)(ramp.start, end, ramp.stages + 1)
    easier = [
        Stage(share=ramp.share / ramp.stages, parameters={ramp.parameter: value}, until=ramp.until)
        for value in (float(f"{value:.6g}") for value in values[:-1])
    ]
    return [*easier, Stage(share=1 - ramp.share)]


def _growth(growth: Growth, most: Sequence[int], grid: Grid) -> list[Stage]:
    """Each size on the coarsest grid with four points to its shortest wave, then the full grid.

    The sizes have one share between them, so the weights alone decide when each begins.
    """
    stages: list[Stage] = []
    for size in range(min(growth.start, max(most)), max(most) + GROWTH_STEP, GROWTH_STEP):
        modes, points = {n: min(size, m) for n, m in zip(grid.names, most, strict=True)}, {}
        for axis in grid.axes:
            while axis.intervals % 2 == 0 and axis.intervals >= max(32, 4 * modes[axis.name]):
                axis = axis.with_intervals(axis.intervals // 2)
            points[axis.name] = axis.points
        share = 0.0 if stages else 1 - growth.finish
        stages.append(Stage(grid=points, modes=modes).model_copy(update={"share": share}))
    return [*stages, Stage(share=growth.finish)]


def stages_of(training: Training, target: DatasetSpec) -> list[Stage]:
    grid = target.stored_grid
    if training.method == "pseudo_label":
        return [Stage()] * (1 + (training.pseudo_labels or PseudoLabels()).rounds)
    if growth := training.active_growth:
        return _growth(growth, mode_counts(training.model.modes, grid), grid)
    if training.ramp:
        return _ramp(training.ramp, target)
    return training.stages or [Stage()]


def stage_ends(stages: Sequence[Stage], steps: int) -> list[int]:
    shares = list(accumulate(stage.share for stage in stages))
    return [round(steps * share / shares[-1]) for share in shares]


def physics_grid(training: Training, grid: Grid) -> Grid:
    return grid.with_points(training.physics.grid) if training.physics else grid


@dataclass(frozen=True)
class LabelPlan:
    train: list[int]
    """For each distinct dataset that the run trains on."""
    val: int

    @property
    def total(self) -> int:
        return sum(self.train) + self.val


def _by_stage(training: Training, staged: Sequence[DatasetSpec], target: DatasetSpec) -> LabelPlan:
    train, val = [], min(target.samples.val, VALIDATION_LIMIT)
    for source in distinct(staged):
        pairs = zip(training.stages, staged, strict=False)
        budgets = {stage.labels for stage, spec in pairs if spec.same_as(source)} or {None}
        if len(budgets) > 1:
            raise PhysfeedError("stages on one dataset must give the same labels")
        count = source.samples.train
        if (budget := budgets.pop()) and source.same_as(target):
            own = plan_labels(training.model_copy(update={"labels": budget}), [target], target)
            count, val = own.train[0], own.val
        elif budget:
            if budget > count:
                raise PhysfeedError(f"a stage's labels is {budget}, but there are only {count}")
            count = budget
        train.append(count)
    return LabelPlan(train, val)


def distinct(specs: Sequence[DatasetSpec]) -> list[DatasetSpec]:
    return list({spec.model_dump_json(): spec for spec in specs}.values())


def plan_labels(
    training: Training, staged: Sequence[DatasetSpec], target: DatasetSpec
) -> LabelPlan:
    """A tenth of a budget goes to validation, unless the run can validate on physics instead."""
    budget, most_val = training.label_budget, min(target.samples.val, VALIDATION_LIMIT)
    if budget is None:
        return _by_stage(training, staged, target)
    sources = [spec.samples for spec in distinct(staged)]
    most_train = min(source.train for source in sources) * len(sources)
    if budget > most_train + most_val:
        raise PhysfeedError(
            f"labels is {budget}, but there are only {most_train} to train on "
            f"and {most_val} to validate on"
        )
    share = 0 if training.active_physics else min(most_val, budget // 10)
    val = max(share, budget - most_train, 0 if target.problem else 1)
    each, extra = divmod(budget - val, len(sources))
    if budget and not each:
        raise PhysfeedError(f"labels is {budget}, which leaves a stage none to train on")
    return LabelPlan([each + (index < extra) for index in range(len(sources))], val)


def _check_instance(training: Training, spec: DatasetSpec) -> None:
    single = spec.problem is not None and spec.pde.single_instance
    if single != (training.model.kind == "pinn"):
        raise PhysfeedError("a single-instance problem, and only that, needs model.kind 'pinn'")
    physics, model = training.active_physics, training.model
    if physics and training.chosen_optimizer == "levenberg_marquardt":
        places = len(spec.layout.sides) + len(spec.grid) * model.raw_coordinates
        rows = len(spec.layout.outputs) * physics.points * (4 + places) // 4
        if rows > MAX_ROWS or rows * model.layers * model.width**2 > MAX_JACOBIAN:
            raise PhysfeedError(
                f"levenberg_marquardt takes up to {MAX_ROWS:,} rows and {MAX_JACOBIAN:,} rows × "
                "weights. Lower physics.points or model.width, or use optimizer 'soap'."
            )


def _check_family(training: Training, spec: DatasetSpec) -> None:
    grid, layout = spec.stored_grid, spec.layout
    if training.model.one_step:
        if not grid.transient or any("t-" not in layout.held_sides(n) for n in layout.outputs):
            raise PhysfeedError("a one-step model needs a time axis, and a start for each output")
        if training.unroll > grid["t"].intervals:
            raise PhysfeedError(f"unroll is {training.unroll}, but {grid} has fewer steps")
        if spec.problem:
            require_memoryless(spec.pde)
    if training.model.kind == "diffusion":
        images = all(layout.axes_of(name) == grid.names for name in layout.inputs)
        if grid.transient or len(grid.axes) != 2 or not images or not spec.problem:
            raise PhysfeedError(
                "a diffusion model needs a steady problem on two axes, with inputs on both"
            )
        if not spec.samples.val or (
            training.method == "supervised" and (training.labels or 10) < 10
        ):
            raise PhysfeedError("a diffusion model validates on labels, so it needs at least 10")


def check_stages(training: Training, stages: Sequence[Stage], specs: Sequence[DatasetSpec]) -> None:
    """`specs` are those of each stage's dataset."""
    grids, physics = [spec.stored_grid for spec in specs], training.active_physics
    if physics and not all(spec.problem for spec in specs):
        raise PhysfeedError("this run needs an equation, and its dataset names no `problem`")
    _check_instance(training, specs[-1])
    _check_family(training, specs[-1])
    if training.steps < (count := sum(stage.share > 0 for stage in stages)):
        raise PhysfeedError(f"steps is {training.steps}, too few for {count} stages")
    if (pseudo := training.pseudo_labels) and pseudo.solve:
        if specs[-1].origin or physics_grid(training, grids[-1]) != grids[-1]:
            raise PhysfeedError("pseudo_labels.solve needs generated data, and no physics.grid")
        if pseudo.solve > (pool := pseudo.pool or specs[-1].samples.train):
            raise PhysfeedError(f"pseudo_labels.solve is {pseudo.solve}, but the pool has {pool}")
    full = mode_counts(training.model.modes, training.model.grid_seen(grids[-1]))
    before = [0] * len(full)
    for number, (stage, stored) in enumerate(zip(stages, grids, strict=True), start=1):
        grid, outputs = stored.with_points(stage.grid), specs[0].layout.outputs
        if unknown := [name for name in stage.outputs if name not in outputs]:
            raise PhysfeedError(
                f"there is no output '{unknown[0]}'. {nearest(unknown[0], outputs)}"
            )
        if stage.outputs and training.label_budget == 0:
            raise PhysfeedError(f"stage {number}'s outputs needs labels")
        if not stored.contains(grid):
            raise PhysfeedError(f"stage {number}'s grid {grid} is not made of points of {stored}")
        modes = mode_counts(stage.modes or training.model.modes, training.model.grid_seen(grid))
        if not all(old <= new <= most for old, new, most in zip(before, modes, full, strict=True)):
            raise PhysfeedError(f"stage {number}'s modes may only grow, up to model.modes")
        before, fine = modes, physics_grid(training, grid)
        if fine.size > MAX_POINTS:
            raise PhysfeedError(f"physics.grid {fine} has over {MAX_POINTS:,} points")
        if physics and physics.inputs == "labelled" and fine != grid:
            raise PhysfeedError("physics.inputs: labelled takes the residual on the labels' grid")
        from_file = specs[number - 1].origin is not None
        if physics and physics.stored_inputs(from_file) and not stored.contains(fine):
            raise PhysfeedError(f"physics.grid {fine} is not within the dataset's {stored}")
