"""Hashes of code. Comments, layout and the package's messages do not count, so that rewording one trains nothing."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import digest, file_state

PACKAGE = Path(__file__).parents[1]
# These compute nothing that a result holds. A test keeps the code that is hashed from leaning on anything else.
PLUMBING = (PACKAGE / "config", PACKAGE / "storage")
PROSE = ("description.py", "checks.py", "workload.py")
MESSAGE_CALLS = ("print", "out_of_memory")
LIBRARIES = ("torch", "torchvision", "timm", "transformers", "open_clip_torch", "peft", "POT", "numpy", "scipy")

_STATES_AT_START = {file: file_state(file) for file in PACKAGE.rglob("*.py")}


@cache
def is_keyed(file: Path) -> bool:
    if not file.is_relative_to(PACKAGE):
        return True
    return file.name not in PROSE and not any(map(file.is_relative_to, PLUMBING))


def keyed_files(*folders: Path) -> list[Path]:
    """Hidden files are an editor's or the system's."""
    return sorted(file for folder in folders for file in folder.rglob("[!.]*.py") if is_keyed(file))


def files_digest(files: Iterable[Path]) -> str:
    files = list(files)
    found = digest(sorted(map(source_digest, files)))
    require_unchanged(files)
    return found


def require_unchanged(files: Iterable[Path]) -> None:
    """Python runs the code that it loaded. Its results must not be stored under the digest of another version."""
    for file in files:
        if file in _STATES_AT_START and file_state(file) != _STATES_AT_START[file]:
            raise UserError(f"{file} changed after this process started: run it again")


@cache
def code_digest(module: Path) -> str:
    """A hash of one of the package's modules, with all that it imports from the package."""
    found, pending = set(), [module]
    while pending:
        if (file := pending.pop()) not in found and is_keyed(file):
            found.add(file)
            pending += [one for name in imported_names(file) for one in package_files(name)]
    return files_digest(found)


def source_digest(file: Path) -> str:
    return _read(file.read_bytes(), ours=file.is_relative_to(PACKAGE))[0]


def imported_names(file: Path) -> set[str]:
    """The dotted names that a file imports, at the top or inside a function. A relative one starts with dots."""
    return _read(file.read_bytes(), ours=file.is_relative_to(PACKAGE))[1]


@cache
def _read(source: bytes, *, ours: bool) -> tuple[str, set[str]]:
    tree, names = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            prefix = "." * node.level + (f"{node.module}." if node.module else "")
            names |= {prefix + alias.name for alias in node.names}
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        elif ours and (message := _message(node)):  # what a user prints may draw random numbers, or run the model
            message.args, message.keywords = [], []
    return digest(ast.unparse(tree)), names


def _message(node: ast.AST) -> ast.Call | None:
    """The call that words an error or a notice."""
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        return node.exc
    return node if isinstance(node, ast.Call) and getattr(node.func, "id", "") in MESSAGE_CALLS else None


@cache
def package_files(name: str) -> list[Path]:
    """The files of this package that run when `name` is imported."""
    first, *parts = name.split(".")
    return module_files(PACKAGE, parts) if first == "fairtrial" else []


def module_files(folder: Path, parts: list[str]) -> list[Path]:
    """Those that run when the module `parts` of the package in `folder` is imported."""
    places = [folder.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
    files = [place / "__init__.py" for place in places] + [place.with_suffix(".py") for place in places[1:]]
    return [file for file in files if file.is_file()]


@cache
def library_versions() -> dict[str, str]:
    """Of the numerical libraries that are installed."""
    found = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def minor_versions() -> dict[str, str]:
    """Such as 2.14. A patch release, or another build of the same one, keeps every key."""
    return {name: ".".join(re.findall(r"\d+", full)[:2]) for name, full in library_versions().items()}
