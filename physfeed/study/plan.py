"""From a validated study to every task that it needs, each with its key."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from physfeed.data import generate, merge
from physfeed.data.spec import DatasetSpec
from physfeed.errors import PhysfeedError, nearest
from physfeed.evaluation import job as scoring
from physfeed.gates import job as gating
from physfeed.report import contents
from physfeed.report import job as reporting
from physfeed.settings import Settings
from physfeed.study import links, smoke
from physfeed.study.config import Dataset, Experiment, Study, at
from physfeed.study.datasets import problem_files, resolve, test_sets, with_parameters
from physfeed.study.keys import digest, fingerprint
from physfeed.study.sweeps import Variant, variants
from physfeed.study.tasks import STAGES, Task
from physfeed.training import job as fitting
from physfeed.training.config import Stage
from physfeed.training.schedule import check_stages, plan_labels, stages_of

MAX_TASKS = 100_000


@dataclass(frozen=True)
class Gated:
    """A dataset, with the tasks that store it and check it."""

    name: str
    spec: DatasetSpec
    stored: Task
    gate: Task


def _file(job: type[Settings]) -> Path:
    return Path(inspect.getfile(job)).resolve()


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self._smoke = study, study.size == "smoke"
        self.name = f"{study.name}-smoke" if self._smoke else study.name
        self.tasks: dict[str, dict[str, Task]] = {stage: {} for stage in STAGES}
        self.datasets: dict[str, Gated] = {}
        self._settings = {
            name: smoke.small_dataset(given) if self._smoke else given
            for name, given in study.datasets.items()
        }
        self._tests: dict[str, list[Gated]] = {}
        self._runs: list[contents.RunEntry] = []
        for name, settings in self._settings.items():
            self._add_datasets(name, settings)
        linked = {name: self._add_experiment(name) for name in study.experiments}
        self._add_links(linked)
        self.page = self._add_page()

    def _add(
        self,
        stage: str,
        label: str,
        job: Settings,
        needs: Sequence[Task] = (),
        files: Sequence[Path] = (),
        identity: Any = None,
    ) -> Task:
        """The paths within a job hold the keys of all that comes before it."""
        code = (_file(type(job)), *files)
        key = digest([identity or job.model_dump(mode="json"), fingerprint(code)])
        if sum(map(len, self.tasks.values())) >= MAX_TASKS:
            raise PhysfeedError(f"the study needs over {MAX_TASKS:,} jobs; split it up")
        task = Task(stage, key, label, self.name, job, code, list(needs))
        return self.tasks[stage].setdefault(key, task)

    def _gated(self, name: str, spec: DatasetSpec, settings: Dataset) -> Gated:
        spec.check()
        files = problem_files(spec)
        shards = [
            self._add(
                "generate",
                f"generate {name}, samples {samples.start} to {samples.stop - 1}",
                generate.Job(dataset=spec, start=samples.start, stop=samples.stop),
                files=files,
            )
            for samples in spec.shards(settings.shard_samples)
        ]
        stored = self._add(
            "merge",
            f"store {name}",
            merge.Job(shards=[shard.output for shard in shards]),
            shards,
            [_file(generate.Job), *files],
            identity=spec.model_dump(mode="json"),  # however it is cut into shards
        )
        checking = gating.Job(dataset=stored.output, settings=settings.gates)
        gate = self._add("gate", f"gate {name}", checking, [stored], files)
        known = next((gated for gated in self.datasets.values() if gated.gate is gate), None)
        if known and name not in self._settings:
            return known
        return self.datasets.setdefault(name, Gated(name, spec, stored, gate))

    def _add_datasets(self, name: str, settings: Dataset) -> None:
        spec = resolve(name, settings)
        with at("datasets", name):
            self._tests[name] = [self._gated(name, spec, settings)]
        with at("datasets", name, "test_grids"):
            for test in test_sets(spec, settings):
                self._tests[name].append(self._gated(f"{name}@{test.stored_grid}", test, settings))

    def _named(self, name: str) -> Gated:
        if name not in self._settings:
            raise PhysfeedError(f"there is no dataset '{name}'. {nearest(name, self._settings)}")
        return self.datasets[name]

    def _staged(self, stage: Stage, target: Gated) -> Gated:
        source = self._named(stage.dataset) if stage.dataset else target
        if stage.parameters:
            spec = with_parameters(source.spec, stage.parameters)
            changes = ",".join(f"{key}={spec.parameters[key]}" for key in sorted(stage.parameters))
            source = self._gated(f"{source.name}@{changes}", spec, self._settings[source.name])
        if source.spec.pde.layout != target.spec.pde.layout:
            raise PhysfeedError(
                f"'{source.name}' and '{target.name}' differ in domain, fields or conditions, "
                "so one model cannot learn both"
            )
        return source

    def _stage_datasets(self, name: str, experiment: Experiment) -> tuple[Gated, list[Gated]]:
        with at("experiments", name, "dataset"):
            target = self._named(experiment.dataset)
        with at("experiments", name):
            stages, staged = stages_of(experiment, target.spec.stored_grid), []
            for index, stage in enumerate(stages):
                with at("experiments", name, "stages", str(index)):
                    staged.append(self._staged(stage, target))
            if 0 in dict(target.spec.samples).values() or not all(
                s.spec.samples.train for s in staged
            ):
                raise PhysfeedError("its dataset needs at least one sample in each split")
            check_stages(experiment, stages, [source.spec.stored_grid for source in staged])
            distinct = {source.stored.key: source.spec.samples for source in staged}
            plan_labels(experiment, list(distinct.values()), target.spec.samples)
        return target, staged

    def _add_runs(self, name: str, variant: Variant) -> list[tuple[links.LinkedRun, list[Task]]]:
        experiment = (
            smoke.small_experiment(variant.experiment) if self._smoke else variant.experiment
        )
        target, staged = self._stage_datasets(name, experiment)
        tests, files = self._tests[target.name], problem_files(target.spec)
        own_grid = {
            str(test.spec.stored_grid): test.gate.output
            for test in tests
            if test.spec.solver_grid.space == test.spec.stored_grid.space
        }
        runs = []
        for seed in experiment.seeds:
            label = ", ".join(
                [name, *(f"{k}={v}" for k, v in variant.values.items()), f"seed {seed}"]
            )
            job = fitting.Job(
                training=experiment.training,
                seed=seed,
                target=target.stored.output,
                staged=[source.stored.output for source in staged],
            )
            needs = [task for source in (target, *staged) for task in (source.stored, source.gate)]
            fit = self._add("fit", f"train {label}", job, needs, files)
            fit.threads = experiment.threads
            grading = scoring.Job(model=fit.output, tests=[test.stored.output for test in tests])
            needs = [fit, *(task for test in tests for task in (test.stored, test.gate))]
            score = self._add("score", f"evaluate {label}", grading, needs, files)
            self._runs.append(
                contents.RunEntry(
                    experiment=name,
                    sweep=variant.values,
                    seed=seed,
                    training=experiment.training,
                    tests=[test.name for test in tests],
                    scores=score.output,
                )
            )
            linked = links.LinkedRun(
                seed=seed, sweep=variant.values, target=fit.output, gates=own_grid
            )
            runs.append((linked, [fit, *(test.gate for test in tests)]))
        return runs

    def _add_experiment(self, name: str) -> list[tuple[links.LinkedRun, list[Task]]]:
        found = variants(name, self.study.experiments[name], self._smoke)
        return [run for variant in found for run in self._add_runs(name, variant)]

    def _add_links(self, experiments: dict[str, list[tuple[links.LinkedRun, list[Task]]]]) -> None:
        stores = {f"{name}.zarr": self.datasets[name].stored for name in self._settings}
        for name, stored in stores.items():
            job = links.Job(
                study=self.name,
                kind="datasets",
                name=name,
                siblings=sorted(stores),
                target=stored.output,
            )
            self._add("link", f"link datasets/{name}", job, [stored])
        for name, runs in experiments.items():
            job = links.Job(
                study=self.name,
                kind="runs",
                name=name,
                siblings=sorted(experiments),
                runs=[run for run, _ in runs],
            )
            self._add("link", f"link runs/{name}", job, [t for _, needs in runs for t in needs])

    def _add_page(self) -> Task:
        datasets = [
            contents.DatasetEntry(name=d.name, spec=d.spec, gate=d.gate.output)
            for d in self.datasets.values()
        ]
        job = reporting.Job(
            study=self.name, description=self.study.description, datasets=datasets, runs=self._runs
        )
        needs = [*self.tasks["gate"].values(), *self.tasks["score"].values()]
        return self._add("page", f"report {self.name}", job, needs, [reporting.TEMPLATE])
