"""Joining shards into one store. They hold different chunks, so hard links do it with no copy."""

import shutil
from pathlib import Path

from physfeed.files import written_aside
from physfeed.progress import Progress
from physfeed.settings import Settings


def _link(source: str, target: str) -> None:
    # Each shard has its own metadata. The first one's is complete.
    if not Path(target).exists():
        Path(target).hardlink_to(source)


def merge(shards: list[Path], path: Path) -> None:
    with written_aside(path) as scratch:
        for shard in shards:
            hidden = shutil.ignore_patterns(".*")
            shutil.copytree(shard, scratch, ignore=hidden, copy_function=_link, dirs_exist_ok=True)


class Job(Settings):
    shards: list[Path]

    def run(self, output: Path, progress: Progress) -> None:
        merge(self.shards, output)
