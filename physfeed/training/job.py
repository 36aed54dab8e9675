"""Training one run and storing the result."""

from pathlib import Path

from physfeed.data.store import Store
from physfeed.files import remove, written_aside
from physfeed.models.tensor_files import write_tensors
from physfeed.progress import Progress
from physfeed.settings import Settings, Whole
from physfeed.training.config import Training


class Job(Settings):
    training: Training
    seed: Whole
    target: Path
    staged: list[Path]
    start: Path | None = None
    mixed: list[Path] = []

    def run(self, output: Path, progress: Progress) -> None:
        # Imported here, so that planning a study does not load neuraloperator.
        from physfeed.models.saved import save_model
        from physfeed.training.kinds import kind_of_run

        work = output.with_name(f"{output.name}.work")
        run = kind_of_run(self.training)(
            self.training, self.seed, self.target, self.staged, work, self.start, self.mixed
        )
        run.train(progress)
        about = {
            "dataset": Store(self.target).spec.model_dump(mode="json"),
            "training": self.training.model_dump(mode="json"),
            "seed": self.seed,
            "labels": run.labels_read,
            "ledger": run.ledger.model_dump(),
        }
        with written_aside(output) as scratch:
            save_model(scratch, run.model, about)
            for name, tensors in run.attachments().items():
                write_tensors(scratch / name, tensors)
        remove(work)
