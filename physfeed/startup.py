"""Starting quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Torch's import makes many objects that stay. The collector need never walk them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
