"""Writing so that a crash never leaves half of a file under its final name."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Yield a scratch name for a file, folder or link, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
        if scratch.is_dir() and not scratch.is_symlink():
            remove(path)  # a folder cannot be renamed onto one that holds files
        scratch.replace(path)
    finally:
        remove(scratch)


def write_json(path: Path, content: Any) -> None:
    with written_aside(path) as scratch:
        scratch.write_text(json.dumps(content, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
