"""Read settings as DVC does: YAML 1.2, so `1e-3` is a number and `no` is text."""

from pathlib import Path
from typing import Any, TypeVar, overload

from ruamel.yaml import YAML, YAMLError

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse

T = TypeVar("T")


def load(path: Path = layout.PARAMS) -> dict[str, Any]:
    if not path.is_file():
        advice = ": run this in the project's root folder" if path == layout.PARAMS else ""
        raise UserError(f"{path} not found{advice}")
    try:
        values = YAML(typ="safe").load(path.read_bytes())
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold a mapping of keys to values")
    return values


def resolved_file(stage: str, name: str = "") -> Path:
    """Where the stage `resolve` puts all that one stage reads of the params, for one cohort, data set or trial."""
    return layout.SETTINGS / stage / f"{name}.yaml" if name else layout.SETTINGS / f"{stage}.yaml"


@overload
def resolved(stage: str, name: str, key: str, kind: type[T]) -> T: ...
@overload
def resolved(stage: str, name: str, key: str, kind: object) -> Any: ...
def resolved(stage: str, name: str, key: str, kind: Any) -> Any:
    """A stage's validated setting. Stages never read `params.yaml`, which may change while they run."""
    path = resolved_file(stage, name)
    return parse(kind, load(path)[key], f"{path}: {key}")
