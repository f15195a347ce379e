"""The files on which a user's script depends: those that it declares, that its command names, and that they import."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fairtrial.config.errors import UserError
from fairtrial.config.layout import METHODS, PACKAGE, SOURCE
from fairtrial.storage import code
from fairtrial.storage.digests import digest, remembered_digest
from fairtrial.training.script_settings import Script
from fairtrial.training.user_files import LEFT_BY_TOOLS

WATCHED = (METHODS, SOURCE)  # DVC sees no edit elsewhere


def script_digest(script: Script) -> str:
    """Of all that the script is told and made of. Its time limit shapes no result."""
    files = {file.as_posix(): remembered_digest(file) for file in script_files(script)}
    return digest(script.words({}), files)


def script_files(script: Script) -> set[Path]:
    if problem := next(problems(script), None):
        raise UserError(problem)
    pending = []
    for path in filter(_is_watched, [*_named(script), *map(_in_project, script.files)]):
        pending += [path] if path.is_file() else _files_in(path)
    # Python looks for a module beside the script that it was started with, wherever the import stands.
    roots = {Path(), SOURCE, *(file.parent for file in pending)}
    for word in script.words({}):
        if re.fullmatch(r"\w+(\.\w+)+", word):  # as after `python -m`
            pending += code.module_files(Path(), [*word.split("."), "__main__"])
    found: set[Path] = set()
    while pending:
        if (file := pending.pop()) not in found and _is_watched(file):
            found.add(file)
            pending += _imported_by(file, roots) if file.suffix == ".py" else []
    return found


def problems(script: Script) -> Iterator[str]:
    declared = list(map(_in_project, script.files))
    for path in dict.fromkeys([*declared, *_named(script)]):
        if _is_watched(path):
            if not path.exists():
                yield f"the script needs {path}, which does not exist"
        elif path in declared or (os.path.isfile(path) and not is_program(path)):  # noqa: PTH113 - for any word
            yield f"DVC would miss an edit to the script's file {path}: move it into {METHODS}/, or link it there"


def is_program(path: Path) -> bool:
    """Such as the Python of another environment. Like any installed library, it is in no key."""
    return path.parent.name == "bin" and os.access(path, os.X_OK)


def _named(script: Script) -> Iterator[Path]:
    """Whatever in the command and its options may be a path, also within `--config=PATH` or a quoted command."""
    program, *arguments = script.words({})
    for word in [program, *arguments] if "/" in program else arguments:  # a bare program is found on PATH
        readings = [word, word.partition("=")[2]]
        whole = [one for one in readings if os.path.exists(one)]  # noqa: PTH110 - a word may be too long for a name
        for part in whole or re.split(r"""[\s=,;'"]+""", word):
            if part and not re.search("[{*]", part):
                yield _in_project(part)


def _in_project(text: str) -> Path:
    """Relative to the project's root, if it lies there."""
    path = Path(os.path.abspath(text))  # noqa: PTH100 - a link in methods/ counts as lying there
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _is_watched(path: Path) -> bool:
    return any(map(path.is_relative_to, WATCHED)) and not path.is_relative_to(PACKAGE)


def _files_in(folder: Path) -> list[Path]:
    return [file for file in folder.rglob("*") if file.is_file() and not any(map(LEFT_BY_TOOLS.search, file.parts))]


def _imported_by(file: Path, roots: set[Path]) -> list[Path]:
    found = []
    with suppress(SyntaxError):  # the script's own Python will say so, or may be a newer one
        for name in code.imported_names(file):
            dots = len(name) - len(name.lstrip("."))
            for root in file.parents[dots - 1 : dots] if dots else roots:
                found += code.module_files(root, name.lstrip(".").split("."))
    return found
