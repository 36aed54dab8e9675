"""The tasks that train and score a study's experiments."""

import math

from physfeed.errors import PhysfeedError
from physfeed.evaluation import job as scoring
from physfeed.evaluation import searching
from physfeed.report.contents import RunEntry
from physfeed.study import demand, inheriting, links, smoke
from physfeed.study.config import Experiment, Study, at
from physfeed.study.datasets import problem_files
from physfeed.study.graph import Graph
from physfeed.study.plan_data import DataPlan, Gated
from physfeed.study.sweeps import Variant, variants
from physfeed.study.tasks import Task
from physfeed.training import job as fitting
from physfeed.training.schedule import check_stages, physics_grid, plan_labels, stages_of


def _check_tests(experiment: Experiment, tests: list[Gated]) -> None:
    if experiment.model.kind == "diffusion" and len(tests) > 1:
        raise PhysfeedError("a diffusion model takes no test_on, and its dataset no test_grids")
    for test in tests if experiment.model.one_step else ():
        ours, theirs = (each.spec.stored_grid["t"].spacing for each in (tests[0], test))
        if not math.isclose(ours, theirs, rel_tol=1e-6):
            raise PhysfeedError(
                f"the model steps by {ours:g}, but the frames of '{test.name}' are {theirs:g} apart"
            )


class RunPlan:
    def __init__(self, graph: Graph, data: DataPlan, study: Study, folder: str) -> None:
        self._graph, self._data, self._study, self._folder = graph, data, study, folder
        self._smoke = study.size == "smoke"
        self._trained: dict[str, list[inheriting.Trained] | None] = {}
        self.entries: list[RunEntry] = []
        for name in study.experiments:
            self._runs_of(name)

    def _runs_of(self, name: str) -> list[inheriting.Trained]:
        """Planned when first asked for, so an experiment may start from one written below it."""
        if name not in self._trained:
            self._trained[name] = None
            self._trained[name] = self._add_experiment(name)
        if (runs := self._trained[name]) is None:
            raise PhysfeedError(f"'{name}' would have to start from itself")
        return runs

    def _add_experiment(self, name: str) -> list[inheriting.Trained]:
        with at("experiments", name, "init_from"):
            given = inheriting.with_source_model(name, self._study.experiments)
        found = variants(name, given, self._smoke)
        runs = [run for variant in found for run in self._add_runs(name, variant)]
        job = links.Job(
            study=self._folder,
            kind="runs",
            name=name,
            siblings=sorted(self._study.experiments),
            runs=[linked for _, linked, _ in runs],
        )
        needs = [task for trained, _, gates in runs for task in (trained.fit, *gates)]
        self._graph.add("link", f"link runs/{name}", job, needs)
        return [trained for trained, _, _ in runs]

    def _datasets_of(self, name: str, experiment: Experiment) -> tuple[list[Gated], list[Gated]]:
        """One for each stage, and those to test on, the first being the experiment's own."""
        with at("experiments", name, "dataset"):
            target = self._data.named(experiment.dataset)
        with at("experiments", name, "test_on"):
            names = [other for other in experiment.test_on if other != target.name]
            others = [self._data.named(n, target, experiment.model.one_step) for n in names]
        tests = [*self._data.tests[target.name], *others]
        with at("experiments", name):
            stages, staged = stages_of(experiment, target.spec), []
            for index, stage in enumerate(stages):
                with at("experiments", name, "stages", str(index)):
                    staged.append(self._data.for_stage(stage, target, experiment))
            specs = [source.spec for source in staged]
            check_stages(experiment, stages, specs)
            _check_tests(experiment, tests)
            counts = [target.spec.samples.val, *(s.samples.train for s in (target.spec, *specs))]
            counts = [] if experiment.model.kind == "pinn" else counts
            if 0 in counts or not all(test.spec.samples.test for test in (target, *others)):
                raise PhysfeedError(
                    "its datasets need at least one sample in each split that it uses"
                )
            plan_labels(experiment, specs, target.spec)
        if experiment.search:
            with at("experiments", name, "search"):
                experiment.search.check(experiment, target.spec)
        return staged, tests

    def _mixed(self, experiment: Experiment, target: Gated) -> list[Gated]:
        mixed = [self._data.named(name) for name in experiment.mix]
        for other in mixed:
            if len(other.spec.grid) != len(target.spec.grid) or not other.spec.samples.train:
                raise PhysfeedError(
                    f"'{other.name}' needs training samples, and as many axes as '{target.name}'"
                )
        return mixed

    def _start(self, experiment: Experiment, seed: int, target: Gated) -> list[Task]:
        if experiment.init_from is None:
            return []
        runs = self._runs_of(inheriting.source_name(experiment.init_from, self._study.experiments))
        return [inheriting.choose(runs, experiment, seed, target.spec.stored_grid, self._smoke).fit]

    def _add_scoring(
        self, label: str, experiment: Experiment, fit: Task, tests: list[Gated]
    ) -> dict[str, Task]:
        stores, specs = [test.stored.output for test in tests], [test.spec for test in tests]
        needs, files = [fit, *(t for test in tests for t in test.tasks)], problem_files(specs[0])
        grading = scoring.Job(model=fit.output, tests=stores)
        tasks = {"scores": self._graph.add("score", f"evaluate {label}", grading, needs, files)}
        tasks["scores"].demand = demand.of_scoring(experiment, specs)
        if experiment.search:
            job = searching.Job(model=fit.output, tests=stores, search=experiment.search)
            tasks["search"] = self._graph.add("analyse", f"search with {label}", job, needs, files)
            tasks["search"].demand = demand.of_searching(experiment, experiment.search, specs)
        return tasks

    def _add_runs(
        self, name: str, variant: Variant
    ) -> list[tuple[inheriting.Trained, links.LinkedRun, list[Task]]]:
        experiment = (
            smoke.small_experiment(variant.experiment) if self._smoke else variant.experiment
        )
        staged, tests = self._datasets_of(name, experiment)
        target, grid = tests[0], tests[0].spec.stored_grid
        with at("experiments", name, "mix"):
            mixed = self._mixed(experiment, target)
        solved_as_stored = {
            str(test.spec.stored_grid): test.gate.output
            for test in self._data.tests[target.name]
            if test.spec.solver_grid.space == test.spec.stored_grid.space and not test.spec.origin
        }
        runs = []
        for seed in experiment.seeds:
            label = ", ".join(
                [name, *(f"{k}={v}" for k, v in variant.values.items()), f"seed {seed}"]
            )
            with at("experiments", name, "init_from"):
                start = self._start(experiment, seed, target)
            job = fitting.Job(
                training=experiment.training,
                seed=seed,
                target=target.stored.output,
                staged=[source.stored.output for source in staged],
                start=start[0].output if start else None,
                mixed=[source.stored.output for source in mixed],
            )
            needs = [*start, *(t for source in (target, *staged, *mixed) for t in source.tasks)]
            fit = self._graph.add("fit", f"train {label}", job, needs, problem_files(target.spec))
            fit.threads = experiment.threads
            fit.demand = demand.of_training(experiment, physics_grid(experiment, grid))
            scored = self._add_scoring(label, experiment, fit, tests)
            self.entries.append(
                RunEntry(
                    experiment=name,
                    sweep=variant.values,
                    seed=seed,
                    training=experiment.training,
                    tests=[test.name for test in tests],
                    **{kind: task.output for kind, task in scored.items()},
                )
            )
            linked = links.LinkedRun(
                seed=seed, sweep=variant.values, target=fit.output, gates=solved_as_stored
            )
            trained = inheriting.Trained(experiment, variant.values, seed, grid, fit)
            runs.append((trained, linked, [test.gate for test in tests]))
        return runs
