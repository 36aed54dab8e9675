"""Writing so that a crash never leaves half of a file under its final name."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash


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


def content_digest(path: Path) -> str:
    """Of a file, or of the names and contents of a folder's files."""
    total = xxhash.xxh3_128()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                total.update(bytes(file.relative_to(path)))
                total.update(hashlib.file_digest(stream, xxhash.xxh3_128).digest())
    return total.hexdigest()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
