from pydantic import Field

from physfeed.settings import Positive, Settings


class GateSettings(Settings):
    label_error: Positive = Field(
        0.02, lt=1, description="The highest mean relative error that the labels may have."
    )
