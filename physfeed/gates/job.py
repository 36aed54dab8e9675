"""Running every check that applies to a dataset."""

from dataclasses import asdict, replace
from pathlib import Path

from physfeed.data.store import Readable, Store
from physfeed.errors import PhysfeedError
from physfeed.files import write_json
from physfeed.gates import generated, imported, samples, solver
from physfeed.gates.config import GateSettings
from physfeed.gates.verdict import Verdict, unjudged
from physfeed.progress import Progress
from physfeed.settings import Settings


def _against_solver(data: Readable, scan: samples.Scan, limit: float) -> list[Verdict]:
    if data.spec.problem is None:
        needing = ("equations", "invariants", "label_error", "suspects", "parameters")
        return [
            unjudged(check, "no problem is named, so there is no equation") for check in needing
        ]
    verdicts = solver.checks(data.spec.pde, data.grid)
    if isinstance(data, Store) and not data.spec.origin:
        invariants = data.audit()
        verdicts += [
            generated.equations(data, invariants.pop("equations")),
            generated.suspects(data, scan.suspicion),
            generated.label_error(data, limit),
        ]
    else:
        invariants, typical = scan.invariants, imported.label_error(data, limit)
        verdicts += [
            unjudged("equations", "they hold only on the grid and steps of the file's own solver"),
            imported.domain(data),
            imported.parameters(data),
            imported.suspects(data, scan.suspicion, typical),
            typical,
        ]
    return verdicts + [samples.invariant(name, measured) for name, measured in invariants.items()]


def judge(data: Readable, settings: GateSettings, progress: Progress) -> list[Verdict]:
    scan, numbers = samples.scan(data, progress), data.numbers
    verdicts = [
        samples.finite(scan),
        samples.magnitude(scan),
        samples.conditions(scan, data),
        *([samples.repeated_frames(scan)] if data.grid.transient else []),
        samples.duplicates(scan, data),
        *_against_solver(data, scan, settings.label_error),
    ]
    return [
        replace(
            verdict,
            # A model cannot train on NaN, whatever is waived.
            waived=verdict.check in settings.waive and verdict.check != "finite",
            worst_sample=None
            if verdict.worst_sample is None
            else int(numbers[verdict.worst_sample]),
            failing=tuple(numbers[list(verdict.failing)].tolist()),
        )
        for verdict in verdicts
    ]


class Job(Settings):
    dataset: Path
    settings: GateSettings

    def run(self, output: Path, progress: Progress) -> None:
        """Writes its output only on a pass, so a failure is met again on the next run."""
        store = Store(self.dataset)
        verdicts = judge(store, self.settings, progress)
        if failed := [verdict for verdict in verdicts if verdict.status == "failed"]:
            lines = [f"{len(failed)} of {len(verdicts)} checks failed, so nothing trains on it."]
            lines += map(str, failed)
            drop = ", or leave samples out with source.drop" if store.spec.origin else ""
            raise PhysfeedError("\n".join([*lines, f"To go on regardless, set gates.waive{drop}."]))
        write_json(output, [asdict(verdict) | {"status": verdict.status} for verdict in verdicts])
        progress(f"passed {sum(bool(verdict.passed) for verdict in verdicts)} checks", always=True)
