"""From a run's settings to the class that sets up its loop."""

from physfeed.training.config import Training
from physfeed.training.diffusion_run import DiffusionRun
from physfeed.training.run import Run
from physfeed.training.stepper_run import StepperRun


def kind_of_run(training: Training) -> type[Run]:
    if training.model.one_step:
        return StepperRun
    return DiffusionRun if training.model.kind == "diffusion" else Run
