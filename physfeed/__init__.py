"""From an equation to a neural surrogate you can trust."""

from importlib import import_module
from typing import Any

# Resolved on first use: importing torch takes a second, and most commands never need it.
_HOMES = {
    "load": "physfeed.loading",
    "metrics": "physfeed.scoring",
    "PhysfeedError": "physfeed.errors",
}
__all__ = ["PhysfeedError", "load", "metrics"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'physfeed' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
