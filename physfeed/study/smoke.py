"""The smoke size of any study: its grids, gates and methods, with almost no samples or steps."""

from physfeed.data.spec import Splits
from physfeed.problems.lookup import problem_class
from physfeed.study.config import Dataset, Experiment


def small_dataset(dataset: Dataset) -> Dataset:
    most = {"train": 8, "val": 2, "test": 2}
    samples = {split: min(count, most[split]) for split, count in dataset.samples}
    if dataset.source or (dataset.problem and problem_class(dataset.problem).single_instance):
        return dataset
    return dataset.model_copy(update={"samples": Splits(**samples)})


def small_experiment(experiment: Experiment) -> Experiment:
    pseudo, ramp, search = experiment.pseudo_labels, experiment.ramp, experiment.search
    few = {"rounds": 1, "pool": 4, "solve": pseudo and min(pseudo.solve, 2)}
    stages = [
        s.model_copy(update={"labels": s.labels and min(s.labels, 8)}) for s in experiment.stages
    ]
    return experiment.model_copy(
        update={
            "labels": experiment.labels and min(experiment.labels, 8),
            "steps": min(experiment.steps, max(4, len(experiment.stages))),
            "batch": min(experiment.batch, 2),
            "seeds": experiment.seeds[:1],
            "model": experiment.model.model_copy(update={"width": 4}),
            "pseudo_labels": pseudo and pseudo.model_copy(update=few),
            "ramp": ramp and ramp.model_copy(update={"stages": 1}),
            "stages": stages,
            "critic_steps": min(experiment.critic_steps, 2),
            "search": search and search.model_copy(update={"candidates": [2], "steps": 2}),
        }
    )
