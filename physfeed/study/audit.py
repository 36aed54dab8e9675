"""Auditing a file with the gates of a study, but without one."""

from typing import Any

from physfeed.data.sources.opened import OpenedFile
from physfeed.gates.job import judge
from physfeed.progress import Progress
from physfeed.study.config import Dataset, at
from physfeed.study.datasets import check_waivers, request_for


def audit_file(dataset: dict[str, Any]) -> bool:
    """Prints what was assumed and each verdict. `dataset` is as in a study."""
    with at():
        settings = Dataset.model_validate(dataset)
        data = OpenedFile(request_for(settings))
        check_waivers(data.spec, settings.gates)
    fields = " -> ".join(", ".join(names) for names in (data.layout.inputs, data.layout.outputs))
    print(
        f"{data.samples.total} samples of {fields}, on {data.grid} ({', '.join(data.grid.names)})."
    )
    assert data.spec.origin is not None
    print(*data.spec.origin.notes, "", sep="\n")
    verdicts = judge(data, settings.gates, Progress("check"))
    counts = []
    for status in ("passed", "not judged", "waived", "failed"):
        group = [verdict for verdict in verdicts if verdict.status == status]
        counts += [f"{len(group)} {status}"] * bool(group)
        for verdict in group:
            print(f"{status.upper() if status == 'failed' else status:11}{verdict}")
    print(f"\n{', '.join(counts)}.")
    return all(verdict.status != "failed" for verdict in verdicts)
