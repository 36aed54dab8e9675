"""Starting a project, or a problem of one's own."""

import keyword
import re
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


def create_problem(name: str) -> str:
    """Writes problems/NAME.py from the template, and gives what a study calls it."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise PhysfeedError(f"'{name}' must be a letter, followed by letters, digits, _ or -")
    path = Path("problems", f"{name}.py")
    if path.exists():
        raise PhysfeedError(f"{path} exists already; choose another name")
    title = "".join(word[:1].upper() + word[1:] for word in re.split("[_-]", name))
    title += "Problem" * (keyword.iskeyword(title) or title == "Any")
    reference = f"{path.as_posix()}:{title}"
    text = (PACKAGE / "problems/template.py").read_text(encoding="utf-8")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.replace("Template", title).replace("FILE.py:CLASS", reference), "utf-8")
    return reference
