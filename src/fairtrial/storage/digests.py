"""Hashes of settings, files and code, from which store keys and derived seeds are made."""

import ast
import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from fairtrial.config.errors import UserError

PACKAGE = Path(__file__).parents[1]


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


def file_state(path: Path) -> tuple[int, int, int]:
    """What any write to a file changes, even one that restores its earlier content."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


_STATES_AT_START = {file: file_state(file) for file in PACKAGE.rglob("*.py")}


def imported_files(path: Path) -> set[Path]:
    """Every file of this package that `path` imports, directly or not, at the top or inside a function."""
    return files_imported_by(path.read_bytes())


def files_imported_by(source: bytes | str) -> set[Path]:
    found: set[Path] = set()
    pending = [source]
    while pending:
        new = _direct_imports(pending.pop()) - found
        found |= new
        pending += [file.read_bytes() for file in new]
    return found


@cache
def code_digest(path: Path) -> str:
    """A hash of a module and all that it imports from this package. Comments and layout do not count."""
    files = imported_files(path) | {path}
    found = digest(sorted(ast.unparse(_without_docstrings(file)) for file in files))
    # Python runs the code that it loaded. Its results must not be stored under the digest of a later edit.
    for file in files & _STATES_AT_START.keys():
        if file_state(file) != _STATES_AT_START[file]:
            raise UserError(f"{file} changed after this process started: run it again")
    return found


def _without_docstrings(path: Path) -> ast.Module:
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree


def _direct_imports(source: bytes | str) -> set[Path]:
    return {file for name in _used_names(source) for file in _module_files(name)}


@cache
def _used_names(source: bytes | str) -> set[str]:
    """The dotted names of what a file imports from this package, and of the attributes that it takes from those."""
    tree, names, bound = ast.parse(source), set(), {"fairtrial": "fairtrial"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):  # ruff forbids relative imports
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                names.add(prefix + alias.name)
                bound[alias.asname or alias.name] = prefix + alias.name
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in bound:
                names.add(f"{bound[first]}.{rest}")
    return {name for name in names if re.fullmatch(r"fairtrial(\.[\w*]+)*", name)}


def _module_files(name: str) -> set[Path]:
    """The files that run when `name` is imported: its module, and the `__init__.py` of each package above it."""
    parts = name.split(".")[1:]
    places = [PACKAGE.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
    files = [place / "__init__.py" for place in places] + [place.with_suffix(".py") for place in places[1:]]
    return {file for file in files if file.is_file()}
