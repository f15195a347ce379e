"""The files on which a user's method depends. They are found by reading its code, without running it."""

import json
import re
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fairtrial.config.errors import UserError
from fairtrial.config.layout import METHODS, SOURCE
from fairtrial.storage import code
from fairtrial.storage.digests import digest, remembered_digest

if TYPE_CHECKING:
    from fairtrial.training.settings import Own

# To read a file in methods/, code or an option must find that folder by one of these means.
READS_FILES = re.compile(r"""__file__|__path__|importlib|pkgutil|["'/]methods["'/]""")
IMPORTS_BY_NAME = re.compile(r"importlib|__import__|runpy|\bexec\(")
LEFT_BY_TOOLS = re.compile(r"^[.#]|~$|\.(bak|orig|swp|tmp)$|^(__pycache__|Thumbs.db|desktop.ini)$")


def own_digest(own: "Own | None") -> str | None:
    if own is None:
        return None
    files = own_files(own.function, json.dumps(own.options, default=str))
    return digest(own, sorted([file.name, _content(file)] for file in files))


def method_files(own: "Own | None") -> dict[str, str]:
    """For a model's card: the digest of each file that the method has in the project."""
    files = own_files(own.function, json.dumps(own.options, default=str)) if own else []
    inside = [file for file in files if not is_ours(file) and file.absolute().is_relative_to(Path.cwd())]
    return {file.absolute().relative_to(Path.cwd()).as_posix(): remembered_digest(file) for file in inside}


def _content(file: Path) -> str:
    return code.source_digest(file) if file.suffix == ".py" else remembered_digest(file)


def own_files(reference: str, options: str = "") -> list[Path]:
    """What `methods.MODULE:NAME` imports, but for installed libraries; and the folder's tables, if it can read any."""
    modules = _with_imports(_files_of(reference.partition(":")[0]))
    text = options + "".join(file.read_text(errors="replace") for file in modules if not is_ours(file))
    others = [file for file in METHODS.rglob("*") if file.is_file() and not any(map(LEFT_BY_TOOLS.search, file.parts))]
    if IMPORTS_BY_NAME.search(text):
        modules |= _with_imports([file for file in others if file.suffix == ".py"])
    tables = [file for file in others if file.suffix != ".py"] if READS_FILES.search(text) else []
    return sorted([*modules, *tables])


def is_ours(file: Path) -> bool:
    return file.is_relative_to(code.PACKAGE)


def _with_imports(files: list[Path]) -> set[Path]:
    found, pending = set(), list(files)
    while pending:
        if (file := pending.pop()) in found or not code.is_keyed(file):
            continue
        found.add(file)
        try:
            names = code.imported_names(file)
        except SyntaxError as error:
            raise UserError(f"{file}, line {error.lineno}: {error.msg}") from None
        pending += [one for name in names for one in _files_of(name, file)]
    return found


def _files_of(name: str, importer: Path = METHODS) -> list[Path]:
    """Those that run when `name` is imported."""
    parts = name.lstrip(".").split(".")
    if dots := len(name) - len(name.lstrip(".")):
        return code.module_files(importer.parents[min(dots, len(importer.parents)) - 1], parts)
    if parts[0] == METHODS.name:
        # It is loaded as a package without an `__init__.py`.
        return [file for file in code.module_files(METHODS, parts[1:]) if file != METHODS / "__init__.py"]
    if parts[0] == "fairtrial":
        return code.package_files(name)
    if parts[0] in sys.stdlib_module_names:
        return []
    spec = find_spec(parts[0]) or PathFinder.find_spec(parts[0], [str(SOURCE.resolve())])
    if spec is None:
        return []
    files = [
        file for folder in spec.submodule_search_locations or [] for file in code.module_files(Path(folder), parts[1:])
    ]
    files += [Path(spec.origin)] if spec.origin and spec.origin.endswith(".py") else []
    return [file for file in files if not {"site-packages", "dist-packages"} & set(file.parts)]
