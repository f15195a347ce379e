"""Keep released names importable from their old places, as `moved.toml` lists them."""

import sys
import tomllib
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

TABLE = Path(__file__).with_name("moved.toml")


@cache
def moved() -> dict[str, dict[str, tuple[str, str]]]:
    """Old module -> old name -> (new module, new name)."""
    table: dict[str, dict[str, tuple[str, str]]] = {}
    for old_module, names in tomllib.loads(TABLE.read_text(encoding="utf-8")).items():
        places = table[f"fairtrial.{old_module}"] = {}
        for old_name, place in names.items():
            new_module, _, new_name = place.partition(":")
            places[old_name] = f"fairtrial.{new_module}", new_name or old_name
    return table


def _forward(module: str, name: str) -> Any:
    if name not in moved()[module]:
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    new_module, new_name = moved()[module][name]
    return getattr(import_module(new_module), new_name)


class _Loader:
    """Runs what is left of a module, if anything is, and lets it look up the names that it has lost."""

    def __init__(self, remains: Any) -> None:
        self.remains = remains

    def create_module(self, spec: ModuleSpec) -> None:
        return None  # Python's default

    def exec_module(self, module: ModuleType) -> None:
        if self.remains:
            self.remains.exec_module(module)
        vars(module)["__getattr__"] = partial(_forward, module.__name__)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in moved():
            return None
        spec = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
