"""Load a user's own method from the project's folder `methods/`."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from traceback import extract_tb
from types import ModuleType
from typing import Any

from fairtrial.config.errors import UserError
from fairtrial.config.layout import METHODS, SOURCE
from fairtrial.config.settings import suggest
from fairtrial.training.settings import Own
from fairtrial.training.user_files import is_ours, own_files


@contextmanager
def imported(reference: str) -> Iterator[Any]:
    """What `methods.MODULE:NAME` names. It is imported anew for each use, so that no state passes from run to run."""
    name, _, attribute = reference.partition(":")
    before, package = sys.modules.keys() - {METHODS.name}, ModuleType(METHODS.name)
    package.__path__ = [str(METHODS.resolve())]
    sys.modules[METHODS.name] = package
    sys.path.append(source := str(SOURCE.resolve()))
    files = [file.resolve() for file in own_files(reference) if file.suffix == ".py" and not is_ours(file)]
    try:
        with citing_the_users_line():
            module = _import(name, files)
            if not callable(found := getattr(module, attribute, None)):
                raise UserError(f"{name} has no function or class '{attribute}' ({suggest(attribute, vars(module))})")
            yield found
    finally:
        sys.path.remove(source)
        for key in sys.modules.keys() - before:
            file = getattr(sys.modules[key], "__dict__", {}).get("__file__")  # a lazy module loads on any other look
            if key.partition(".")[0] == METHODS.name or (file and Path(file) in files):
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


def _import(name: str, files: list[Path]) -> ModuleType:
    invalidate_caches()
    # Python trusts cached bytecode by the file's size and second, which a quick edit can leave as they were.
    for file in files:
        Path(cache_from_source(str(file))).unlink(missing_ok=True)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(f"cannot import {name}: {error}") from None
