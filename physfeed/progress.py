"""Progress lines for a terminal and a log that several jobs share."""

import sys
import time


class Progress:
    """Prints a labelled line, but no more often than every `interval` seconds."""

    def __init__(self, label: str, interval: float = 10.0) -> None:
        self._label, self._interval = label, interval
        self._last = time.monotonic()

    def __call__(self, message: str, always: bool = False) -> None:
        if always or time.monotonic() - self._last >= self._interval:
            self._last = time.monotonic()
            print(f"[{self._label}] {message}", file=sys.stderr, flush=True)
