"""Load a user's own method from the project's folder `methods/`."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

from fairtrial.errors import UserError
from fairtrial.fingerprints import code_digest, digest, file_digest, imported_files
from fairtrial.layout import METHODS
from fairtrial.settings import suggest
from fairtrial.training.settings import Own


def own_digest(own: Own | None) -> str | None:
    """A hash of the settings and of every file in the folder: a method may read any of them."""
    if own is None:
        return None
    files = [file for file in sorted(METHODS.glob("**/*")) if file.is_file() and "__pycache__" not in file.parts]
    used = {module for file in files if file.suffix == ".py" for module in _imports(file)}
    return digest(own, {file.as_posix(): file_digest(file) for file in files}, sorted(map(code_digest, used)))


def _imports(file: Path) -> set[Path]:
    try:
        return imported_files(file)
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}") from None


@contextmanager
def loaded(own: Own) -> Iterator[Callable[..., None]]:
    """The function with its options. It is imported anew for each use, so that no state passes from run to run."""
    name, _, attribute = own.function.partition(":")
    package = ModuleType(METHODS.name)
    package.__path__ = [str(METHODS.resolve())]
    sys.modules[METHODS.name] = package
    try:
        module = _import(name)
        if not callable(function := getattr(module, attribute, None)):
            raise UserError(f"{name} has no function '{attribute}' ({suggest(attribute, vars(module))})")
        try:
            inspect.signature(function).bind("task", "fit", **own.options)
        except TypeError as error:
            raise UserError(f"{own.function} must take (task, fit) and its `options`: {error}") from None
        yield partial(function, **own.options)
    finally:
        for key in [key for key in sys.modules if key.partition(".")[0] == METHODS.name]:
            del sys.modules[key]


def _import(name: str) -> ModuleType:
    invalidate_caches()
    # Python trusts cached bytecode by the file's size and second, which a quick edit can leave as they were.
    for cached in METHODS.glob("**/__pycache__/*.pyc"):
        cached.unlink(missing_ok=True)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"cannot import {name}: {error}") from None
