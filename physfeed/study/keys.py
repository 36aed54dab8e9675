"""A job's key: a digest of its settings, its code and the numerical libraries.

The key is part of the output's path, so what is stale is simply absent. That survives touched
files and a deleted `.snakemake/`, which timestamps and Snakemake's own records do not.
"""

import ast
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from physfeed.files import content_digest

PACKAGE = Path(__file__).resolve().parent.parent
LIBRARIES = ("numpy", "scipy", "torch", "neuraloperator")


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id == "Field":
            node.keywords = [word for word in node.keywords if word.arg != "description"]
        return self.generic_visit(node)


def _module_file(root: Path, dotted: str) -> Path | None:
    stem = root.joinpath(*dotted.split("."))
    files = (stem.parent / f"{stem.name}.py", stem / "__init__.py")
    return next((file for file in files if file.is_file()), None)


def _imported(tree: ast.AST, path: Path, home: Path | None) -> Iterator[Path]:
    """Files of physfeed's, or of the user's own, that a module imports."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        module, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
        for alias in node.names:
            full = f"{module}.{alias.name}".strip(".")
            if level:
                roots = [path.parents[level - 1]]
            elif full.partition(".")[0] == PACKAGE.name:
                roots = [PACKAGE.parent]
            else:
                roots = [home, Path.cwd()] if home else []
            names = [full, module] if isinstance(node, ast.ImportFrom) else [full]
            files = (_module_file(root, name) for root in roots for name in names)
            if found := next(filter(None, files), None):
                yield found


@cache
def _source(path: Path, home: Path | None) -> tuple[str, tuple[Path, ...]]:
    if path.suffix != ".py":
        return content_digest(path), ()
    tree = _WithoutProse().visit(ast.parse(path.read_bytes()))
    return digest(ast.unparse(tree)), tuple(_imported(tree, path, home))


@cache
def fingerprint(files: tuple[Path, ...]) -> str:
    """Of these files and all that they import, without comments, docstrings or formatting."""
    digests: dict[Path, str] = {}
    waiting = [(file, file.parent) for file in files]
    while waiting:
        path, home = waiting.pop()
        if path not in digests:
            digests[path], imports = _source(path, None if path.is_relative_to(PACKAGE) else home)
            waiting += [(imported, home) for imported in imports]
    libraries = [version(name).split(".")[:2] for name in LIBRARIES]
    return digest([sorted(digests.values()), libraries])
