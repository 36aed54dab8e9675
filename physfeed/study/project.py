"""Starting a project outside the checkout."""

import shutil
from pathlib import Path

from physfeed.errors import PhysfeedError
from physfeed.study.keys import PACKAGE

FOLDERS = ("workflow", "config")


def create_project(folder: Path) -> None:
    # A wheel carries the folders inside the package; a checkout has them beside it.
    source = PACKAGE / "starter" if (PACKAGE / "starter").is_dir() else PACKAGE.parent
    if taken := [str(folder / name) for name in FOLDERS if (folder / name).exists()]:
        raise PhysfeedError(f"{' and '.join(taken)} would be overwritten; choose another folder")
    for name in FOLDERS:
        shutil.copytree(source / name, folder / name)
