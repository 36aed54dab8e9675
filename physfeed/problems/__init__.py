"""One PDE a file, and what such a file needs to import."""

from physfeed.numerics.calculus import Calculus
from physfeed.numerics.grid import Fields, Grid, Span
from physfeed.numerics.random_fields import smooth_field
from physfeed.problems.base import Invariant, Problem, Terms
from physfeed.problems.layout import Conditions, Gradient, Quantity, Value
from physfeed.settings import Number, Positive

__all__ = [
    "Calculus",
    "Conditions",
    "Fields",
    "Gradient",
    "Grid",
    "Invariant",
    "Number",
    "Positive",
    "Problem",
    "Quantity",
    "Span",
    "Terms",
    "Value",
    "smooth_field",
]
