"""From a study's dataset to full specifications: its own, and those derived from it."""

from pathlib import Path

from physfeed.data.sources.opened import OpenedFile, Request
from physfeed.data.spec import DatasetSpec, Splits
from physfeed.errors import PhysfeedError, nearest
from physfeed.files import content_digest
from physfeed.gates.config import CHECKS, GateSettings
from physfeed.problems.lookup import find_problem, problem_class, source_file
from physfeed.problems.running import draw
from physfeed.study.config import Dataset, at


def request_for(settings: Dataset) -> Request:
    assert settings.source is not None
    given = {key: value for key, value in settings if key in Request.model_fields}
    asked = settings.samples if "samples" in settings.model_fields_set else None
    return Request(**given | {"samples": asked})


def resolve(name: str, settings: Dataset) -> DatasetSpec:
    if settings.problem:
        with at("datasets", name, "problem"):
            problem_class(settings.problem)
        with at("datasets", name, "parameters"):
            problem_class(settings.problem).model_validate(settings.parameters)
    if settings.source:
        with at("datasets", name, "source"):
            return OpenedFile(request_for(settings), content_digest(settings.source.path)).spec
    assert settings.problem is not None
    with at("datasets", name, "problem"):
        problem = find_problem(settings.problem, settings.parameters)
    with at("datasets", name, "grid"):
        grid = problem.layout.grid({**problem.default_grid, **settings.grid})
    with at("datasets", name, "solve_grid"):
        solve_grid = grid.with_points(settings.solve_grid)
    if problem.single_instance and "samples" in settings.model_fields_set:
        with at("datasets", name, "samples"):
            raise PhysfeedError("this problem is a single instance, so it has no splits")
    return DatasetSpec(
        problem=settings.problem,
        parameters=problem.model_dump(mode="json"),
        grid=grid.points,
        solve_grid=solve_grid.points,
        samples=Splits(train=0, val=0, test=1) if problem.single_instance else settings.samples,
        seed=settings.seed,
    )


def test_sets(spec: DatasetSpec, settings: Dataset) -> list[DatasetSpec]:
    """The test split on each other grid, solved on `solve_grid` wherever that holds the grid."""
    grids = dict.fromkeys(spec.stored_grid.with_points(points) for points in settings.test_grids)
    grids.pop(spec.stored_grid, None)
    solver, tests = spec.stored_grid.with_points(spec.solve_grid), []
    for grid in grids:
        solve_grid = {
            axis.name: (
                axis if solver[axis.name].intervals % axis.intervals else solver[axis.name]
            ).points
            for axis in grid.axes
        }
        samples = Splits(train=0, val=0, test=spec.samples.test)
        tests.append(spec.changed(grid=grid.points, solve_grid=solve_grid, samples=samples))
    return tests


def problem_files(spec: DatasetSpec) -> list[Path]:
    if spec.problem is None:
        return []
    source = source_file(spec.problem).resolve()
    files = [source, *(source.parent / name for name in spec.pde.depends_on)]
    for file in files:
        if not file.is_file():
            raise PhysfeedError(f"the problem depends on '{file}', which is not a file")
    return files


def check_waivers(spec: DatasetSpec, gates: GateSettings) -> None:
    known = [check for check in CHECKS if check != "finite"]
    if gates.waive and spec.problem:
        grid = spec.layout.grid(dict.fromkeys(spec.grid, 5))
        inputs = draw(spec.pde, grid, [(0, 0, 0)])
        known += spec.pde.invariants(inputs | spec.layout.first_guess(inputs, grid), grid)
    for check in gates.waive:
        if check not in known:
            raise PhysfeedError(
                f"'{check}' is not a check that can be waived. {nearest(check, known)}"
            )
