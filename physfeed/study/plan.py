"""From a validated study to every task that it needs."""

from physfeed.errors import PhysfeedError
from physfeed.evaluation import analyses, solver_cost
from physfeed.evaluation import job as scoring
from physfeed.report import contents
from physfeed.report import job as reporting
from physfeed.study import demand, links, smoke
from physfeed.study.config import Experiment, Study, at
from physfeed.study.datasets import problem_files
from physfeed.study.graph import Graph
from physfeed.study.plan_data import DataPlan, Gated
from physfeed.study.sweeps import Variant, variants
from physfeed.study.tasks import Task
from physfeed.training import job as fitting
from physfeed.training.schedule import check_stages, physics_grid, plan_labels, stages_of


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self._smoke = study, study.size == "smoke"
        self.name = f"{study.name}-smoke" if self._smoke else study.name
        self.tasks = Graph(self.name)
        sized = {n: smoke.small_dataset(d) if self._smoke else d for n, d in study.datasets.items()}
        self._data = DataPlan(self.tasks, sized)
        self._runs: list[contents.RunEntry] = []
        self._link_datasets()
        for name in study.experiments:
            self._add_experiment(name)
        self.page = self._add_page()

    def _link_datasets(self) -> None:
        stores = {f"{name}.zarr": self._data.named(name).stored for name in self.study.datasets}
        for name, stored in stores.items():
            job = links.Job(
                study=self.name,
                kind="datasets",
                name=name,
                siblings=sorted(stores),
                target=stored.output,
            )
            self.tasks.add("link", f"link datasets/{name}", job, [stored])

    def _add_experiment(self, name: str) -> None:
        found = variants(name, self.study.experiments[name], self._smoke)
        runs = [run for variant in found for run in self._add_runs(name, variant)]
        job = links.Job(
            study=self.name,
            kind="runs",
            name=name,
            siblings=sorted(self.study.experiments),
            runs=[run for run, _ in runs],
        )
        self.tasks.add("link", f"link runs/{name}", job, [t for _, needs in runs for t in needs])

    def _datasets_of(self, name: str, experiment: Experiment) -> tuple[list[Gated], list[Gated]]:
        """One for each stage, and those to test on, the first being the experiment's own."""
        with at("experiments", name, "dataset"):
            target = self._data.named(experiment.dataset)
        with at("experiments", name, "test_on"):
            others = [self._data.named(n, target) for n in experiment.test_on if n != target.name]
        with at("experiments", name):
            stages, staged = stages_of(experiment, target.spec), []
            for index, stage in enumerate(stages):
                with at("experiments", name, "stages", str(index)):
                    staged.append(self._data.for_stage(stage, target, experiment))
            specs = [source.spec for source in staged]
            check_stages(experiment, stages, specs)
            counts = [target.spec.samples.val, *(s.samples.train for s in (target.spec, *specs))]
            counts = [] if experiment.model.kind == "pinn" else counts
            if 0 in counts or not all(test.spec.samples.test for test in (target, *others)):
                raise PhysfeedError(
                    "its datasets need at least one sample in each split that it uses"
                )
            plan_labels(experiment, specs, target.spec)
        return staged, [*self._data.tests[target.name], *others]

    def _add_runs(self, name: str, variant: Variant) -> list[tuple[links.LinkedRun, list[Task]]]:
        experiment = (
            smoke.small_experiment(variant.experiment) if self._smoke else variant.experiment
        )
        staged, tests = self._datasets_of(name, experiment)
        target, files = tests[0], problem_files(tests[0].spec)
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
            job = fitting.Job(
                training=experiment.training,
                seed=seed,
                target=target.stored.output,
                staged=[source.stored.output for source in staged],
            )
            needs = [task for source in (target, *staged) for task in source.tasks]
            fit = self.tasks.add("fit", f"train {label}", job, needs, files)
            fit.threads = experiment.threads
            fit.demand = demand.of_training(
                experiment, physics_grid(experiment, target.spec.stored_grid)
            )
            grading = scoring.Job(model=fit.output, tests=[test.stored.output for test in tests])
            needs = [fit, *(task for test in tests for task in test.tasks)]
            score = self.tasks.add("score", f"evaluate {label}", grading, needs, files)
            score.demand = demand.of_scoring(experiment, [test.spec for test in tests])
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
                seed=seed, sweep=variant.values, target=fit.output, gates=solved_as_stored
            )
            runs.append((linked, [fit, *(test.gate for test in tests)]))
        return runs

    def _add_analysis(self, name: str, analysis: analyses.Analysis) -> Task:
        with at("analyses", name):
            source = self._data.named(analysis.dataset)
            analysis.check(source.spec)
        if self._smoke:
            analysis = analysis.model_copy(
                update={"interior": analysis.interior[:1], "modes": analysis.modes[:1]}
            )
        job = analyses.Job(analysis=analysis, store=source.stored.output)
        return self.tasks.add(
            "analyse", f"analyse {name}", job, source.tasks, problem_files(source.spec)
        )

    def _add_rival(self, name: str) -> Task:
        source = self._data.named(name)
        job = solver_cost.Job(store=source.stored.output)
        return self.tasks.add(
            "analyse", f"time the solver of {name}", job, source.tasks, problem_files(source.spec)
        )

    def _add_page(self) -> Task:
        study = self.study
        for name, prediction in study.predictions.items() if not self._smoke else ():
            with at("predictions", name):
                prediction.check(self._runs)
        tables = {name: self._add_analysis(name, given) for name, given in study.analyses.items()}
        rivals = {
            name: self._add_rival(name)
            for name in dict.fromkeys(run.tests[0] for run in self._runs)
            if not self._data.named(name).spec.origin
        }
        job = reporting.Job(
            study=self.name,
            description=study.description,
            datasets=[
                contents.DatasetEntry(name=d.name, spec=d.spec, gate=d.gate.output)
                for d in self._data.gated.values()
            ],
            runs=self._runs,
            predictions=study.predictions,
            solvers={name: task.output for name, task in rivals.items()},
            analyses={name: task.output for name, task in tables.items()},
        )
        needs = [
            task for stage in ("gate", "score", "analyse") for task in self.tasks[stage].values()
        ]
        return self.tasks.add("page", f"report {self.name}", job, needs, [reporting.TEMPLATE])
