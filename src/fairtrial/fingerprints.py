"""Hashes of settings, files and code, from which store keys and derived seeds are made."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

PACKAGE = Path(__file__).parent


def digest(*parts: Any) -> str:
    """A hash of JSON-like values and settings, independent of key order."""

    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        raise TypeError(f"cannot hash {type(value).__name__}")

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:32]


def derive_seed(*parts: Any) -> int:
    """A seed for one purpose, so that one arm's extra random draws never shift another's."""
    return int(digest(*parts)[:8], 16)


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def imported_files(path: Path) -> set[Path]:
    """Every file of this package that `path` imports, directly or not, at the top or inside a function."""
    found: set[Path] = set()
    pending = [path]
    while pending:
        new = _direct_imports(pending.pop()) - found
        found |= new
        pending += new
    return found


@cache
def code_digest(path: Path) -> str:
    """A hash of a module and all that it imports from this package. Comments and layout do not count."""
    files = imported_files(path) | {path}
    return digest(sorted(ast.unparse(_without_docstrings(file)) for file in files))


def _without_docstrings(path: Path) -> ast.Module:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree


def _direct_imports(path: Path) -> set[Path]:
    names: list[str] = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):  # ruff forbids relative imports
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    modules = [PACKAGE.joinpath(*name.split(".")[1:]) for name in names if name.startswith("fairtrial.")]
    return {file for module in modules if (file := module.with_suffix(".py")).is_file()}
