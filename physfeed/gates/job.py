"""Running every check on one dataset."""

from dataclasses import asdict
from pathlib import Path

from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.files import write_json
from physfeed.gates import resolving, samples, solver
from physfeed.gates.config import GateSettings
from physfeed.gates.verdict import Verdict
from physfeed.progress import Progress
from physfeed.settings import Settings


def judge(store: Store, settings: GateSettings, progress: Progress) -> list[Verdict]:
    problem = store.spec.pde
    errors = solver.exact_errors(problem, store.grid)
    scan, audit = samples.scan(store, problem, progress), store.audit()
    return [
        solver.exact_solution(errors),
        solver.convergence_order(errors, problem.order),
        samples.finite(scan),
        samples.equations(audit.pop("equations")),
        samples.conditions(scan),
        *(samples.invariant(name, measured) for name, measured in audit.items()),
        resolving.suspects(store, scan.residual),
        resolving.label_error(store, settings.label_error),
        samples.duplicates(scan, store),
    ]


class Job(Settings):
    dataset: Path
    settings: GateSettings

    def run(self, output: Path, progress: Progress) -> None:
        """Writes its output only on a pass, so a failure is met again on the next run."""
        verdicts = judge(Store(self.dataset), self.settings, progress)
        if failed := [verdict for verdict in verdicts if not verdict.passed]:
            heading = f"{len(failed)} of {len(verdicts)} checks failed, so nothing trains on it."
            raise PhysfeedError("\n".join([heading, *map(str, failed)]))
        write_json(output, [asdict(verdict) for verdict in verdicts])
        progress(f"passed {len(verdicts)} checks", always=True)
