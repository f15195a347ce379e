"""The base class of all typed settings, and their validation messages."""

import difflib
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, overload

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from fairtrial.config.errors import UserError
from fairtrial.config.renamed import NEW_NAMES

T = TypeVar("T")

# Names become folders, DVC stage names and parts of dotted params keys.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
Unit = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Precision = Literal["float32", "bfloat16"]


def suggest(word: object, known: Any, *, listing: bool = True) -> str:
    """The closest known name, or else all of them if `listing`, as the end of a message."""
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(word), names, n=1)
    if close:
        return f"did you mean '{close[0]}'?"
    return f"known: {', '.join(names) or 'none'}" if listing else "no name is close to it"


class Settings(BaseModel):
    """Immutable settings that reject unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Choices between sets of keys. A layer of settings that makes one drops the others' keys from the layers below.
    CHOICES: ClassVar[tuple[tuple[set[str], ...], ...]] = ()
    # Keys that only make sense with one value of another key. A layer that changes that value drops them too.
    GO_WITH: ClassVar[dict[str, set[str]]] = {}

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise ValueError("; ".join(f"unknown key '{key}' ({cls._hint(key)})" for key in unknown))
        for key, value in values.items():
            # pydantic would read `capacity_factor: true` as 1.
            kind = cls.model_fields[key].annotation
            if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
                raise ValueError(f"'{key}' does not take true or false")
        return {key: cls._over_default(key, value) for key, value in values.items()}

    @classmethod
    def _hint(cls, key: str) -> str:
        if NEW_NAMES.get(key) in cls.model_fields:
            return f"it is now called '{NEW_NAMES[key]}'"
        return suggest(key, cls.model_fields)

    @classmethod
    def _over_default(cls, name: str, value: Any) -> Any:
        """Giving one key of a section leaves the others as that section's default has them."""
        default = cls.model_fields[name].default
        if not isinstance(default, Settings) or not isinstance(value, dict):
            return value
        return default.model_dump(exclude_unset=True) | value


@overload
def parse(kind: type[T], values: Any, where: str) -> T: ...
@overload
def parse(kind: object, values: Any, where: str) -> Any: ...
def parse(kind: Any, values: Any, where: str) -> Any:
    """Validate `values`, which stand at the dotted key `where`, listing every problem with its own key."""
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            key = ".".join([where, *map(str, problem["loc"])])
            given = "" if isinstance(problem["input"], dict) else f" (got {problem['input']!r})"
            lines.append(f"{key}: {problem['msg'].removeprefix('Value error, ')}{given}")
        raise UserError("\n".join(lines)) from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def sections_in(value: Any) -> Iterator[BaseModel]:
    if isinstance(value, BaseModel):
        yield value
        value = dict(value)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from sections_in(inner)
