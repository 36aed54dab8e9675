"""The tasks that make and gate a study's datasets, and the datasets derived from them."""

import math
import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from physfeed.data import generate, merge
from physfeed.data.sources import job as importing
from physfeed.data.spec import DatasetSpec
from physfeed.errors import PhysfeedError, nearest
from physfeed.gates import job as gating
from physfeed.settings import Settings
from physfeed.study import datasets, demand
from physfeed.study.config import Dataset, at
from physfeed.study.graph import Graph, file_of
from physfeed.study.tasks import RESULTS, Task
from physfeed.training.config import Stage, Training


@dataclass(frozen=True)
class Gated:
    """A dataset, with the tasks that store it and check it."""

    name: str
    spec: DatasetSpec
    stored: Task
    gate: Task

    @property
    def tasks(self) -> tuple[Task, Task]:
        return self.stored, self.gate


def _check_space(spec: DatasetSpec) -> None:
    layout, grid = spec.layout, spec.stored_grid
    values = sum(math.prod(grid[a].points for a in layout.axes_of(n)) for n in layout.outputs)
    needed = 4 * values * spec.samples.total
    free = shutil.disk_usage(RESULTS if RESULTS.exists() else ".").free
    if needed > free:
        raise PhysfeedError(
            f"needs at least {needed / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB free"
        )


def _shards(name: str, spec: DatasetSpec, settings: Dataset) -> dict[str, Settings]:
    if spec.origin:
        request = datasets.request_for(settings)
        if request.samples:
            request = request.model_copy(update={"samples": spec.samples})
        return {f"import {name}": importing.Job(request=request, digest=spec.origin.digest)}
    return {
        f"generate {name}, samples {samples.start} to {samples.stop - 1}": generate.Job(
            dataset=spec, start=samples.start, stop=samples.stop
        )
        for samples in spec.shards(settings.shard_samples)
    }


class DataPlan:
    def __init__(self, graph: Graph, settings: Mapping[str, Dataset]) -> None:
        self._graph, self._settings = graph, settings
        self.gated: dict[str, Gated] = {}
        self.tests: dict[str, list[Gated]] = {}
        """For each of the study's datasets: itself, then its other test grids."""
        for name, given in settings.items():
            spec = datasets.resolve(name, given)
            with at("datasets", name, "gates", "waive"):
                datasets.check_waivers(spec, given.gates)
            with at("datasets", name):
                self.tests[name] = [self._add(name, spec, given)]
            with at("datasets", name, "test_grids"):
                for test in datasets.test_sets(spec, given):
                    self.tests[name].append(self._add(f"{name}@{test.stored_grid}", test, given))

    def _add(self, name: str, spec: DatasetSpec, settings: Dataset) -> Gated:
        spec.check()
        files, jobs = datasets.problem_files(spec), _shards(name, spec, settings)
        shards = [
            self._graph.add("generate", label, job, files=files) for label, job in jobs.items()
        ]
        for shard in shards:
            count = math.ceil(spec.samples.total / len(shards))
            shard.demand = demand.of_solving(spec.solver_grid, count)
        stored = self._graph.add(
            "merge",
            f"store {name}",
            merge.Job(shards=[shard.output for shard in shards]),
            shards,
            [file_of(type(shards[0].job)), *files],
            identity=spec.model_dump(mode="json"),  # however it is cut into shards
        )
        if not stored.done and not any(shard.done for shard in shards):
            _check_space(spec)
        checking = gating.Job(dataset=stored.output, settings=settings.gates)
        gate = self._graph.add("gate", f"gate {name}", checking, [stored], files)
        gate.demand = demand.of_gating(spec)
        known = next((gated for gated in self.gated.values() if gated.gate is gate), None)
        if known and name not in self._settings:
            return known
        return self.gated.setdefault(name, Gated(name, spec, stored, gate))

    def named(self, name: str, like: Gated | None = None, any_duration: bool = False) -> Gated:
        if name not in self._settings:
            raise PhysfeedError(f"there is no dataset '{name}'. {nearest(name, self._settings)}")
        _check_alike(name, self.gated[name].spec, like or self.gated[name], any_duration)
        return self.gated[name]

    def for_stage(self, stage: Stage, target: Gated, training: Training) -> Gated:
        source = self.named(stage.dataset) if stage.dataset else target
        spec = source.spec.with_parameters(stage.parameters)
        _check_alike(source.name, spec, target)
        if not stage.parameters or not training.reads_samples(from_file=False):
            return source
        changes = ",".join(f"{key}={spec.parameters[key]}" for key in sorted(stage.parameters))
        return self._add(f"{source.name}@{changes}", spec, self._settings[source.name])


def _check_alike(name: str, spec: DatasetSpec, target: Gated, any_duration: bool = False) -> None:
    ours, theirs = spec.layout, target.spec.layout
    if not (ours.same_fields(theirs) if any_duration else ours == theirs):
        raise PhysfeedError(
            f"'{name}' and '{target.name}' differ in domain, fields or conditions, "
            "so one model cannot serve both"
        )
