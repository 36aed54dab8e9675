from pydantic import Field

from physfeed.settings import Positive, Settings

# A problem's invariants are checks too, under their own names.
CHECKS = (
    *("exact_solution", "order", "differentiable", "finite", "magnitude", "walls_and_start"),
    *("repeated_frames", "duplicates", "equations", "suspects", "label_error"),
    *("parameters", "domain"),
)


class GateSettings(Settings):
    label_error: Positive = Field(
        0.02, description="The highest mean relative error that the labels may have."
    )
    waive: list[str] = Field(
        [],
        description="Checks that may fail without blocking. The report shows them.",
    )
