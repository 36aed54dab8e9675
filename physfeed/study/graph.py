"""The tasks of one study, each held once under its key."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from physfeed.errors import PhysfeedError
from physfeed.settings import Settings
from physfeed.study.keys import digest, fingerprint
from physfeed.study.tasks import STAGES, Task

MAX_TASKS = 100_000


def file_of(job: type[Settings]) -> Path:
    return Path(inspect.getfile(job)).resolve()


class Graph(dict[str, dict[str, Task]]):
    """By stage, then by key."""

    def __init__(self, study: str) -> None:
        super().__init__({stage: {} for stage in STAGES})
        self._study = study

    def every(self) -> Iterator[Task]:
        return (task for tasks in self.values() for task in tasks.values())

    def add(
        self,
        stage: str,
        label: str,
        job: Settings,
        needs: Sequence[Task] = (),
        files: Sequence[Path] = (),
        identity: Any = None,
    ) -> Task:
        """The paths within a job hold the keys of all that comes before it."""
        code = (file_of(type(job)), *files)
        key = digest([identity or job.model_dump(mode="json"), fingerprint(code)])
        if sum(map(len, self.values())) >= MAX_TASKS:
            raise PhysfeedError(f"the study needs over {MAX_TASKS:,} jobs; split it up")
        task = Task(stage, key, label, self._study, job, code, list(needs))
        return self[stage].setdefault(key, task)
