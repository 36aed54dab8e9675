"""From a model's settings to its class."""

from physfeed.models.config import ModelSettings
from physfeed.models.coordinates import CoordinateNetwork
from physfeed.models.diffusion import Diffusion
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.models.stepper import Stepper
from physfeed.numerics.grid import Grid
from physfeed.problems.layout import Layout


def build(layout: Layout, grid: Grid, settings: ModelSettings) -> Network:
    if settings.one_step:
        return Stepper(layout, grid, settings)
    if settings.kind == "diffusion":
        return Diffusion(layout, grid, settings)
    return (Operator if settings.spectral else CoordinateNetwork)(layout, grid, settings)
