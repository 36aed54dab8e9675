"""From a validated study to every task that it needs."""

from physfeed.evaluation import analyses, solver_cost
from physfeed.report import contents
from physfeed.report import job as reporting
from physfeed.study import links, smoke
from physfeed.study.config import Study, at
from physfeed.study.datasets import problem_files
from physfeed.study.graph import Graph
from physfeed.study.plan_data import DataPlan
from physfeed.study.plan_runs import RunPlan
from physfeed.study.tasks import Task


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self._smoke = study, study.size == "smoke"
        self.name = f"{study.name}-smoke" if self._smoke else study.name
        self.tasks = Graph(self.name)
        sized = {n: smoke.small_dataset(d) if self._smoke else d for n, d in study.datasets.items()}
        self._data = DataPlan(self.tasks, sized)
        self._link_datasets()
        self._runs = RunPlan(self.tasks, self._data, study, self.name).entries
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
        rollouts = any(run.training.model.one_step for run in self._runs if run.tests[0] == name)
        job = solver_cost.Job(store=source.stored.output, rollouts=rollouts)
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
