"""A report's folder. It lists what it was given, so that a user's own files there are safe."""

from collections.abc import Mapping
from pathlib import Path

from physfeed.files import read_json, write_json, written_aside

LISTING = ".files.json"
FILES = ("index.html", "metrics.csv", "gates.csv")
"""Every report has these."""


def _listed(folder: Path) -> list[Path]:
    names = read_json(folder / LISTING) if (folder / LISTING).exists() else FILES
    return [folder / Path(name).name for name in names]


def _outdated(file: Path) -> Path:
    return file.with_name(f"outdated-{file.name}")


def mark_outdated(folder: Path) -> None:
    for file in _listed(folder):
        if file.exists():
            file.replace(_outdated(file))


def replace_report(folder: Path, contents: Mapping[str, bytes]) -> None:
    for file in _listed(folder):
        file.unlink(missing_ok=True)
        _outdated(file).unlink(missing_ok=True)
    write_json(folder / LISTING, list(contents))
    for name, content in contents.items():
        with written_aside(folder / name) as scratch:
            scratch.write_bytes(content)
