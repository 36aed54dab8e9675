"""Stable names for keyed outputs: results/STUDY/{datasets,runs}/NAME, and the short paths."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from physfeed.errors import PhysfeedError
from physfeed.files import read_json, write_json, written_aside
from physfeed.progress import Progress
from physfeed.settings import Settings
from physfeed.study.keys import digest
from physfeed.study.tasks import RESULTS

INDEX = "runs.json"


def _points_to(link: Path, target: Path) -> bool:
    return link.is_symlink() and link.resolve() == target.resolve()


def _link(link: Path, target: Path) -> None:
    if link.exists() and not link.is_symlink():
        raise PhysfeedError(f"{link} should be a link, but holds files. Move them elsewhere.")
    with written_aside(link) as scratch:
        # Relative, so that the project's folder can move.
        scratch.symlink_to(os.path.relpath(target.resolve(), link.parent.resolve()))


def _unlink_run_folder(folder: Path) -> None:
    """Remove what a link job made there, and nothing that a user added."""
    for entry in folder.iterdir():
        if entry.is_symlink() or entry.name == INDEX:
            entry.unlink()
    if not any(folder.iterdir()):
        folder.rmdir()


class LinkedRun(Settings):
    seed: int
    sweep: dict[str, Any]
    target: Path
    gates: dict[str, Path]
    """By grid, the gate that measured the error of that grid's own solution."""

    @property
    def folder(self) -> str:
        words = "".join(f"{key}={value}," for key, value in self.sweep.items())
        return re.sub(r"[^\w.,=-]", "", words)[:100] + f"seed={self.seed}-{self.target.name[:6]}"


class Job(Settings):
    """Links one dataset or one experiment."""

    study: str
    kind: Literal["datasets", "runs"]
    name: str
    siblings: list[str]
    target: Path | None = None
    runs: list[LinkedRun] = []

    @property
    def _path(self) -> Path:
        return RESULTS / self.study / self.kind / self.name

    @property
    def _links(self) -> dict[Path, Path]:
        own = {self._path / run.folder: run.target for run in self.runs}
        if self.target:
            own[self._path] = self.target
        return {**own, RESULTS / self.kind: self._path.parent}

    def _leftovers(self) -> list[Path]:
        """Links for names that the study no longer has. The first sibling's job clears them."""
        if self.name != self.siblings[0]:
            return []
        return [
            entry
            for entry in self._path.parent.glob("[!.]*")
            if entry.name not in self.siblings and (entry.is_symlink() or (entry / INDEX).exists())
        ]

    def _stamp(self, run: LinkedRun) -> str:
        return digest(run.model_dump(mode="json"))

    def current(self) -> bool:
        if self._leftovers() or not all(_points_to(*pair) for pair in self._links.items()):
            return False
        index = self._path / INDEX
        listed = [run["stamp"] for run in read_json(index)] if index.exists() else []
        return listed == [self._stamp(run) for run in self.runs]

    def run(self, output: Path, progress: Progress) -> None:
        for entry in self._leftovers():
            (Path.unlink if entry.is_symlink() else _unlink_run_folder)(entry)
        if self.runs and self._path.exists():
            _unlink_run_folder(self._path)
        for link, target in self._links.items():
            _link(link, target)
        if self.runs:
            write_json(self._path / INDEX, [self._entry(run) for run in self.runs])
        output.touch()

    def _entry(self, run: LinkedRun) -> dict[str, Any]:
        label_errors = {
            grid: next(v["value"] for v in read_json(gate) if v["check"] == "label_error")
            for grid, gate in run.gates.items()
        }
        return {
            "seed": run.seed,
            "sweep": run.sweep,
            "folder": run.folder,
            "label_errors": label_errors,
            "stamp": self._stamp(run),
        }
