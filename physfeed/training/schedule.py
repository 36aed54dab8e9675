"""What a method means: its stages, and how its labels are spent. Checked before any job starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from physfeed.data.spec import MAX_POINTS, DatasetSpec, Splits
from physfeed.errors import PhysfeedError
from physfeed.models.config import mode_counts
from physfeed.numerics.grid import Grid
from physfeed.training.config import PseudoLabels, Stage, Training

VALIDATION_LIMIT = 128


def stages_of(training: Training, grid: Grid) -> list[Stage]:
    if training.method == "pseudo_label":
        return [Stage()] * (1 + (training.pseudo_labels or PseudoLabels()).rounds)
    if training.method != "curriculum":
        return [Stage()]
    if training.stages:
        return training.stages
    halved = {
        axis.name: axis.with_intervals(axis.intervals // 2).points
        for axis in grid.axes
        if axis.intervals % 2 == 0 and axis.intervals >= 32
    }
    counts = mode_counts(training.model.modes, grid)
    fewer = {name: max(2, 2 * (3 * n // 8)) for name, n in zip(grid.names, counts, strict=True)}
    return [Stage(share=1, grid=halved, modes=fewer), Stage(share=2)]


def stage_ends(stages: Sequence[Stage], steps: int) -> list[int]:
    shares = list(accumulate(stage.share for stage in stages))
    return [round(steps * share / shares[-1]) for share in shares]


def physics_grid(training: Training, grid: Grid) -> Grid:
    return grid.with_points(training.physics.grid) if training.physics else grid


@dataclass(frozen=True)
class LabelPlan:
    train: list[int]
    """For each dataset that the run trains on."""
    val: int

    @property
    def total(self) -> int:
        return sum(self.train) + self.val


def plan_labels(training: Training, sources: Sequence[Splits], target: DatasetSpec) -> LabelPlan:
    """A tenth of a budget goes to validation, unless the run can validate on physics instead."""
    budget, most_val = training.label_budget, min(target.samples.val, VALIDATION_LIMIT)
    if budget is None:
        return LabelPlan([source.train for source in sources], most_val)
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


def check_stages(training: Training, stages: Sequence[Stage], specs: Sequence[DatasetSpec]) -> None:
    """`specs` are those of each stage's dataset."""
    grids, physics = [spec.stored_grid for spec in specs], training.active_physics
    if physics and not all(spec.problem for spec in specs):
        raise PhysfeedError("this run needs an equation, and its dataset names no `problem`")
    if training.steps < len(stages):
        raise PhysfeedError(f"steps is {training.steps}, too few for {len(stages)} stages")
    full = mode_counts(training.model.modes, grids[-1])
    before = [0] * len(full)
    for number, (stage, stored) in enumerate(zip(stages, grids, strict=True), start=1):
        grid = stored.with_points(stage.grid)
        if not stored.contains(grid):
            raise PhysfeedError(f"stage {number}'s grid {grid} is not made of points of {stored}")
        modes = mode_counts(stage.modes or training.model.modes, grid)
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
