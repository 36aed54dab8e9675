"""Tables about a problem or a model that need no training."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from physfeed.data.spec import DatasetSpec
from physfeed.data.store import Store
from physfeed.errors import PhysfeedError
from physfeed.evaluation.conditioning import conditioning, smooth_error
from physfeed.evaluation.mode_cost import mode_cost
from physfeed.files import write_json
from physfeed.models.config import ModeCount
from physfeed.progress import Progress
from physfeed.settings import Count, Settings


class Analysis(Settings):
    kind: Literal["conditioning", "smooth_error", "mode_cost"] = Field(
        description="Condition numbers by Lanczos; a smooth wrong field beside a rough one; or "
        "the default FNO's size and speed by its modes."
    )
    dataset: str = Field(
        description="For the first two, of a steady diffusion problem with values on all walls."
    )
    interior: list[Annotated[Count, Field(ge=3, le=1024)]] = Field(
        [16, 32, 64, 128], min_length=1, description="For `conditioning`: interior points a side."
    )
    modes: list[ModeCount] = Field([16, 32, 48, 64], min_length=1, description="For `mode_cost`.")

    def check(self, spec: DatasetSpec) -> None:
        if spec.origin:
            raise PhysfeedError("needs generated data, not a file's")
        diffusive = spec.pde.defines("least_diffusivity")
        if self.kind in ("conditioning", "smooth_error") and not diffusive:
            raise PhysfeedError("needs a problem with least_diffusivity()")
        if self.kind == "smooth_error" and not spec.samples.test:
            raise PhysfeedError("needs a dataset with test samples")


class Job(Settings):
    analysis: Analysis
    store: Path

    def run(self, output: Path, progress: Progress) -> None:
        store, analysis, rows = Store(self.store), self.analysis, []
        found = {
            "conditioning": (conditioning(store.spec, n) for n in analysis.interior),
            "smooth_error": smooth_error(store),
            "mode_cost": (mode_cost(store.spec, modes) for modes in analysis.modes),
        }
        for row in found[analysis.kind]:
            rows.append(row)
            progress(f"{len(rows)} rows done")
        write_json(output, rows)
