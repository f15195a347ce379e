"""Read `params.yaml` as DVC does (YAML 1.2, so `1e-3` is a number and `no` is text)."""

from pathlib import Path
from typing import Any, TypeVar, overload

from ruamel.yaml import YAML, YAMLError

from fairtrial import layout
from fairtrial.errors import UserError
from fairtrial.settings import parse, suggest

T = TypeVar("T")


def load(path: Path = layout.PARAMS) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} not found" + ": run this in the project's root folder" * (path == layout.PARAMS))
    try:
        values = YAML(typ="safe").load(path.read_bytes())
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold a mapping of keys to values")
    return values


@overload
def read(key: str, kind: type[T]) -> T: ...
@overload
def read(key: str, kind: object) -> Any: ...
def read(key: str, kind: Any) -> Any:
    """The validated value at a dotted key. A stage lists each key that it reads under `params` in `dvc.yaml`."""
    values: Any = load()
    for part in key.split("."):
        if not isinstance(values, dict) or part not in values:
            known = values if isinstance(values, dict) else []
            raise UserError(f"{layout.PARAMS} has no key {key} ({suggest(part, known)})")
        values = values[part]
    return parse(kind, values, key)
