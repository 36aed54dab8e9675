"""The smoke size of any study: its grids, gates and methods, with almost no samples or steps."""

from physfeed.data.spec import Splits
from physfeed.study.config import Dataset, Experiment


def small_dataset(dataset: Dataset) -> Dataset:
    most = {"train": 8, "val": 2, "test": 2}
    samples = {split: min(count, most[split]) for split, count in dataset.samples}
    if dataset.source:
        return dataset
    return dataset.model_copy(update={"samples": Splits(**samples)})


def small_experiment(experiment: Experiment) -> Experiment:
    pseudo = experiment.pseudo_labels
    return experiment.model_copy(
        update={
            "labels": experiment.labels and min(experiment.labels, 8),
            "steps": min(experiment.steps, max(4, len(experiment.stages))),
            "batch": min(experiment.batch, 2),
            "seeds": experiment.seeds[:1],
            "model": experiment.model.model_copy(update={"width": 4}),
            "pseudo_labels": pseudo and pseudo.model_copy(update={"rounds": 1, "pool": 4}),
        }
    )
