"""Finding a problem by name, or in a user's file, without importing any other problem."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from physfeed.errors import PhysfeedError, nearest
from physfeed.problems.base import Problem

_BUILTIN = Path(__file__).parent / "builtin"


def builtin_names() -> list[str]:
    return sorted(path.stem for path in _BUILTIN.glob("[!_]*.py"))


def source_file(reference: str) -> Path:
    """The file behind a name such as 'darcy', or behind 'problems/mine.py:Mine'."""
    if reference in builtin_names():
        return _BUILTIN / f"{reference}.py"
    file, colon, _ = reference.rpartition(":")
    if not colon:
        raise PhysfeedError(
            f"unknown problem '{reference}'. {nearest(reference, builtin_names())} "
            "Name your own as FILE.py:CLASS."
        )
    if not Path(file).is_file():
        raise PhysfeedError(f"there is no file '{file}' in {Path.cwd()}")
    return Path(file).resolve()


def _import_file(path: Path) -> ModuleType:
    name = f"physfeed_user_{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise PhysfeedError(f"'{path}' is not a Python file")
        sys.path += [str(path.parent), str(Path.cwd())]  # so that it can import its neighbours
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            raise PhysfeedError(f"'{path}' fails to import: {error!r}") from error
    return sys.modules[name]


def problem_class(reference: str) -> type[Problem]:
    path = source_file(reference)
    builtin = reference in builtin_names()
    module = (
        importlib.import_module(f"physfeed.problems.builtin.{reference}")
        if builtin
        else _import_file(path)
    )
    found = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, Problem) and value is not Problem
    }
    name = next(iter(found)) if builtin else reference.rpartition(":")[2]
    if name not in found:
        raise PhysfeedError(f"'{path}' has no Problem named '{name}'. {nearest(name, found)}")
    declared = ("equation", "inputs", "outputs", "default_grid", "order")
    missing = sorted(found[name].__abstractmethods__)
    missing += [attribute for attribute in declared if not hasattr(found[name], attribute)]
    if missing:
        raise PhysfeedError(f"{name} lacks {', '.join(missing)}")
    return found[name]


def find_problem(reference: str, parameters: Mapping[str, Any]) -> Problem:
    problem = problem_class(reference).model_validate(dict(parameters))
    layout = problem.layout
    for output in layout.outputs:
        given = layout.conditions.get(output, {})
        if missing := [side for side in layout.sides if side not in given]:
            raise PhysfeedError(
                f"'{output}' has no condition on {', '.join(missing)}. None is assumed: "
                "give each side a Value or Gradient in conditions()."
            )
    return problem
