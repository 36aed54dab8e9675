"""From a model's settings to its class."""

from physfeed.models.config import ModelSettings
from physfeed.models.coordinates import CoordinateNetwork
from physfeed.models.network import Network
from physfeed.models.operator import Operator
from physfeed.numerics.grid import Grid
from physfeed.problems.layout import Layout


def build(layout: Layout, grid: Grid, settings: ModelSettings) -> Network:
    return (Operator if settings.spectral else CoordinateNetwork)(layout, grid, settings)
