"""What state a study's tasks are in, and which stored outputs no study needs any more."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from physfeed.files import read_json
from physfeed.study.tasks import LOGS, STORE, USES, Task, is_running

if TYPE_CHECKING:  # it imports torch, which cleaning has no use for
    from physfeed.study.plan import Plan

SHOWN = ("merge", "gate", "fit", "score", "analyse", "page")


def _why_stale(task: Task, earlier: dict[str, list[dict[str, str]]]) -> str:
    if waiting := [need for need in task.needs if need.stage in SHOWN and not need.done]:
        return f"follows '{waiting[0].label}'"
    before = [old for old in earlier.get(task.label, []) if Path(old["output"]).exists()]
    if not before:
        return "has not run yet"
    if any(old["fingerprint"] == task.fingerprint for old in before):
        return "its settings changed"
    return "its code changed"


def states(plan: "Plan") -> Iterator[tuple[str, Task, str]]:
    """Each task as fresh, running, failed or stale, with the reason."""
    earlier: dict[str, list[dict[str, str]]] = {}
    for old in map(read_json, LOGS.glob("*/*.json")):
        earlier.setdefault(old["label"], []).append(old)
    for task in (task for stage in SHOWN for task in plan.tasks[stage].values()):
        parts = [task, *(need for need in task.needs if need.stage == "generate")]
        failures = [part.failure for part in parts if part.failure.exists()]
        if task.done:
            yield "fresh", task, ""
        elif any(is_running(part.file) for part in parts):
            yield "running", task, ""
        elif failures:
            yield "failed", task, failures[0].read_text(encoding="utf-8")
        else:
            yield "stale", task, _why_stale(task, earlier)


def unused() -> list[Path]:
    """Outputs and logs with a key that no study's last run, and no link, refers to.

    Also what a killed job left half-written.
    """
    used = {key for file in USES.glob("*.json") for key in read_json(file)}
    links = [*STORE.parent.glob("[!_]*/datasets/*"), *STORE.parent.glob("[!_]*/runs/*/*")]
    used |= {link.resolve().name[:16] for link in links if link.is_symlink()}
    keyed = {
        path: re.match(r"\.?([0-9a-f]{16})(\.|$)", path.name)
        for path in (*STORE.glob("*/*"), *LOGS.glob("*/*"))
    }
    running = {file.stem for file in LOGS.glob("*/*.json") if is_running(file)}
    return sorted(
        path
        for path, found in keyed.items()
        if found and found[1] not in running and path.parent != USES
        if found[1] not in used or path.suffix == ".partial"
    )


def size_of(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")))
