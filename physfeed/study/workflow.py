"""What the Snakefile asks of a study. The rules themselves only wire files to tasks."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from physfeed.errors import PhysfeedError
from physfeed.files import write_json
from physfeed.report.folder import FILES, mark_outdated
from physfeed.study import links
from physfeed.study.config import DEFAULT_FILE, read_study
from physfeed.study.keys import PACKAGE
from physfeed.study.plan import Plan
from physfeed.study.tasks import USES, Task

TARGETS = {
    "datasets": ("merge",),
    "gates": ("merge", "gate"),
    "train": ("merge", "gate", "fit"),
    "evaluate": ("merge", "gate", "fit", "score"),
    "report": ("merge", "gate", "fit", "score", "analyse", "page"),
}
# glibc otherwise gives each large tensor back to the kernel, and faults it in again at each step.
ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def plan_study(files: Sequence[Path], overrides: Mapping[str, Any]) -> Plan:
    """The files named, or else the default study. Never the two merged."""
    files = files or [DEFAULT_FILE]
    try:
        return Plan(read_study(files, overrides))
    except PhysfeedError as error:
        raise PhysfeedError(f"{', '.join(map(os.path.relpath, files))}: {error}") from None


def task_command() -> str:
    """Jobs import the same physfeed as the Snakefile did, since their keys describe that one."""
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    settings = [f"{name}={value}" for name, value in {**ALLOCATOR, "PYTHONPATH": path}.items()]
    return shlex.join(["env", *settings, sys.executable, "-m", "physfeed.study.tasks"])


def inputs_of(task: Task) -> list[str]:
    """A finished run does not wait for a gate, so new gate code retrains nothing.

    Each target lists the gates itself, and so does the report.
    """
    skip_gates = task.stage in ("fit", "score", "analyse") and task.done
    needs = (need for need in task.needs if not (skip_gates and need.stage == "gate"))
    return list(dict.fromkeys(need.watched for need in needs))


def report_files(plan: Plan) -> list[str]:
    return [str(plan.page.output.with_name(name)) for name in FILES]


def files_for(plan: Plan, target: str) -> list[str]:
    stages = TARGETS[target]
    files = [task.watched for stage in stages for task in plan.tasks[stage].values()]
    for task in plan.tasks["link"].values():
        assert isinstance(task.job, links.Job)
        if (task.job.kind == "datasets" or "fit" in stages) and not task.job.current():
            task.output.unlink(missing_ok=True)  # another study has moved the links since
            files.append(task.watched)
    return files + (report_files(plan) if "page" in stages else [])


def check_memory(plan: Plan) -> None:
    """Before any job starts. On a cluster, the scheduler refuses what no node can hold."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for task in plan.tasks.every():
        if task.demand and task.demand.least_bytes > memory and not task.done:
            raise PhysfeedError(
                f"'{task.label}' needs at least {task.demand.least_bytes / 1e9:,.1f} GB of memory, "
                f"and this machine has {memory / 1e9:,.1f} GB. Lower its batch, model or grid."
            )


def prepare(plan: Plan) -> None:
    write_json(USES / f"{plan.name}.json", [task.key for task in plan.tasks.every()])
    for task in plan.tasks.every():
        task.write()


def after_success(plan: Plan) -> None:
    if plan.page.done:
        print(f"The report is {report_files(plan)[0]}", file=sys.stderr)


def after_failure(plan: Plan) -> None:
    """Say last what went wrong, and keep an older report from passing for this study's."""
    if not plan.page.done:
        mark_outdated(plan.page.output.parent)
    for task in plan.tasks.every():
        if task.failure.exists():
            print(f"\n{task.failure.read_text(encoding='utf-8')}", file=sys.stderr)
