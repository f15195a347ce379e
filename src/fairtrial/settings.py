"""The base class of all typed settings, and their validation messages."""

import difflib
from typing import Annotated, Any, TypeVar, overload

from pydantic import (
    BaseModel,
    ConfigDict,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fairtrial.errors import UserError

T = TypeVar("T")

# Names become folders, DVC stage names and parts of dotted params keys.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


def suggest(word: object, known: Any) -> str:
    """The closest known name, or else all of them, as the end of a message."""
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(word), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"known: {', '.join(names) or 'none'}"


class Settings(BaseModel):
    """Immutable settings that reject unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and (unknown := [key for key in values if key not in cls.model_fields]):
            raise ValueError("; ".join(f"unknown key '{key}' ({suggest(key, cls.model_fields)})" for key in unknown))
        return values

    @model_validator(mode="before")
    @classmethod
    def _refuse_stray_booleans(cls, values: Any) -> Any:
        # pydantic would read `capacity: true` as 1.
        for key, field in cls.model_fields.items() if isinstance(values, dict) else []:
            if isinstance(values.get(key), bool) and field.annotation is not bool:
                raise ValueError(f"'{key}' does not take true or false")
        return values

    @model_validator(mode="before")
    @classmethod
    def _keep_nested_defaults(cls, values: Any) -> Any:
        """Giving one key of a section leaves the others as that section's default has them."""
        if not isinstance(values, dict):
            return values
        defaults = {
            key: field.default for key, field in cls.model_fields.items() if isinstance(field.default, Settings)
        }
        return values | {
            key: default.model_dump(exclude_unset=True) | values[key]
            for key, default in defaults.items()
            if isinstance(values.get(key), dict)
        }


@overload
def parse(kind: type[T], values: Any, where: str) -> T: ...
@overload
def parse(kind: object, values: Any, where: str) -> Any: ...
def parse(kind: Any, values: Any, where: str) -> Any:
    """Validate `values`, which stand at the dotted key `where`, listing every problem with its own key."""
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join([where, *map(str, problem["loc"])])
            given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
            lines.append(f"{key}: {problem['msg'].removeprefix('Value error, ')}{given}")
        raise UserError("\n".join(lines)) from None
