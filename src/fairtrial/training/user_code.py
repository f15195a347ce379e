"""Load a user's own method from the project's folder `methods/`."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from fairtrial.config.errors import UserError
from fairtrial.config.layout import METHODS
from fairtrial.config.settings import suggest
from fairtrial.storage.digests import code_digest, digest, file_digest, imported_files
from fairtrial.training.settings import Own


def own_files() -> dict[str, str]:
    """The digest of every file in the folder: a method may read any of them."""
    files = [file for file in sorted(METHODS.glob("**/*")) if file.is_file() and "__pycache__" not in file.parts]
    return {file.as_posix(): file_digest(file) for file in files}


def own_digest(own: Own | None) -> str | None:
    """A hash of the settings, of the folder, and of the parts of the package that it imports."""
    if own is None:
        return None
    files = own_files()
    used = {module for file in files if file.endswith(".py") for module in _imports(Path(file))}
    return digest(own, files, sorted(map(code_digest, used)))


def _imports(file: Path) -> set[Path]:
    try:
        return imported_files(file)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}") from None


@contextmanager
def imported(reference: str) -> Iterator[Any]:
    """What `methods.MODULE:NAME` names. It is imported anew for each use, so that no state passes from run to run."""
    name, _, attribute = reference.partition(":")
    package = ModuleType(METHODS.name)
    package.__path__ = [str(METHODS.resolve())]
    sys.modules[METHODS.name] = package
    try:
        with citing_the_users_line():
            module = _import(name)
            if not callable(found := getattr(module, attribute, None)):
                raise UserError(f"{name} has no function or class '{attribute}' ({suggest(attribute, vars(module))})")
            yield found
    finally:
        for key in [key for key in sys.modules if key.partition(".")[0] == METHODS.name]:
            del sys.modules[key]


@contextmanager
def loaded(own: Own) -> Iterator[Callable[..., None]]:
    """The function with its options."""
    with imported(own.function) as function:
        try:
            inspect.signature(function).bind("task", "fit", **own.options)
        except TypeError as error:
            raise UserError(f"{own.function} must take (task, fit) and its `options`: {error}") from None
        yield partial(function, **own.options)


@contextmanager
def citing_the_users_line() -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        folder = METHODS.resolve()
        frames = [one for one in extract_tb(error.__traceback__) if Path(one.filename).is_relative_to(folder)]
        if not frames:
            raise
        place = f"{METHODS / Path(frames[-1].filename).relative_to(folder)}, line {frames[-1].lineno}"
        raise UserError(f"{place}: {type(error).__name__}: {error} (in `{frames[-1].line}`)") from error


def _import(name: str) -> ModuleType:
    invalidate_caches()
    # Python trusts cached bytecode by the file's size and second, which a quick edit can leave as they were.
    for cached in METHODS.glob("**/__pycache__/*.pyc"):
        cached.unlink(missing_ok=True)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"cannot import {name}: {error}") from None
