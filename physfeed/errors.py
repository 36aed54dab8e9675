"""Errors that a user can mend, shown as one message with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PhysfeedError(ValueError):
    """Names a cause and, where there is one, its remedy."""


def nearest(name: object, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    choices = list(valid)
    if not choices:
        return "There is none to choose from."
    close = get_close_matches(str(name), choices, n=1, cutoff=0.5)
    guess = f"Did you mean '{close[0]}'? " if close else ""
    return f"{guess}Choose from: {', '.join(choices)}."
