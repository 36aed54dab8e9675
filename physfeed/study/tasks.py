"""One job of a study, and where its files go. `python -m physfeed.study.tasks FILE` runs one."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from physfeed.errors import PhysfeedError
from physfeed.files import read_json, write_json
from physfeed.progress import Progress
from physfeed.settings import Settings
from physfeed.startup import importing
from physfeed.study.keys import fingerprint

if TYPE_CHECKING:  # it imports torch, which a link job has no use for
    from physfeed.study.demand import Demand

RESULTS, REPORTS = Path("results"), Path("reports")
# No study's name starts with an underscore.
STORE, LOGS = RESULTS / "_store", RESULTS / "_logs"
USES = STORE / "uses"


@dataclass(frozen=True)
class Stage:
    output: str
    marker: str = ""
    """The file within a folder of output that Snakemake watches."""

    @property
    def watched(self) -> str:
        return str(Path(self.output, self.marker))


STAGES = {
    "generate": Stage(f"{STORE}/shards/{{key}}"),
    "merge": Stage(f"{STORE}/datasets/{{key}}.zarr", "zarr.json"),
    "gate": Stage(f"{STORE}/gates/{{key}}.json"),
    "fit": Stage(f"{STORE}/runs/{{key}}", "model.json"),
    "score": Stage(f"{STORE}/scores/{{key}}", "scores.json"),
    "analyse": Stage(f"{STORE}/analyses/{{key}}.json"),
    "link": Stage(f"{STORE}/links/{{key}}"),
    "page": Stage(f"{REPORTS}/{{study}}/.key-{{key}}"),
}


@dataclass
class Task:
    stage: str
    key: str
    label: str
    study: str
    job: Settings
    """Its class is named `Job`, and has `run(output, progress)`."""
    code: tuple[Path, ...]
    needs: list["Task"] = field(default_factory=list)
    threads: int = 1
    demand: "Demand | None" = None

    @property
    def output(self) -> Path:
        return Path(STAGES[self.stage].output.format(key=self.key, study=self.study))

    @property
    def watched(self) -> str:
        return str(self.output / STAGES[self.stage].marker)

    @property
    def done(self) -> bool:
        return Path(self.watched).exists()

    @property
    def file(self) -> Path:
        return LOGS / self.stage / f"{self.key}.json"

    @property
    def failure(self) -> Path:
        return self.file.with_suffix(".failed")

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.code)

    def write(self) -> None:
        self.failure.unlink(missing_ok=True)
        write_json(
            self.file,
            {
                "label": self.label,
                "module": type(self.job).__module__,
                "job": self.job.model_dump(mode="json"),
                "output": str(self.output),
                "marker": STAGES[self.stage].marker,
                "code": list(map(str, self.code)),
                "fingerprint": self.fingerprint,
            },
        )


def _lock(file: Path) -> FileLock:
    return FileLock(file.with_suffix(".lock"), blocking=False)


def is_running(file: Path) -> bool:
    try:
        with _lock(file) if file.with_suffix(".lock").exists() else nullcontext():
            return False
    except Timeout:
        return True


def run(file: Path) -> None:
    task = read_json(file)
    try:
        # Otherwise the new code's output would be kept under the old code's key.
        if fingerprint(tuple(map(Path, task["code"]))) != task["fingerprint"]:
            raise PhysfeedError("its code changed after the workflow started. Run it again.")
        with importing():
            job = import_module(task["module"]).Job.model_validate(task["job"])
        progress, output = Progress(task["label"]), Path(task["output"])
        if is_running(file):
            progress("another process is doing this job; waiting for it", always=True)
        with _lock(file).acquire(blocking=True):
            # Snakemake removes a job's output before it starts, so one that is here is new.
            if not (output / task["marker"]).exists():
                job.run(output, progress)
    except (PhysfeedError, OSError) as error:
        message = f"FAILED: {task['label']}: {error}"
        print(message, file=sys.stderr)
        file.with_suffix(".failed").write_text(message, encoding="utf-8")
        sys.exit(1)


if __name__ == "__main__":
    run(Path(sys.argv[1]))
