"""Lay one layer of settings over another, and let a named entry extend its neighbour."""

from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from fairtrial.config.errors import UserError
from fairtrial.config.settings import Settings, suggest

EXTENDS = "extends"
Values = dict[str, Any]


def merge(base: Values, change: Values, kind: Any = None) -> Values:
    """`base` with `change` laid over it, mappings key by key.

    Given their type as `kind`, a choice such as another network's family drops the keys that went with the old one.
    """
    classes = settings_classes(kind)
    if any(tag in base and tag in change and base[tag] != change[tag] for tag in _tags(classes)):
        return dict(change)
    dropped = _ruled_out(classes, {key for key, value in change.items() if value})
    for key, companions in (pair for one in classes for pair in one.GO_WITH.items()):
        if key in change and change[key] != base.get(key, change[key]):
            dropped |= companions
    merged = {key: value for key, value in base.items() if key not in dropped}
    for key, value in change.items():
        both = isinstance(merged.get(key), dict) and isinstance(value, dict)
        merged[key] = merge(merged[key], value, _kind_at(kind, key)) if both else value
    return merged


def extended(entries: Values, where: str, combine: Callable[[Values, Values], Values]) -> Values:
    """The entries, each that has the key `extends` replaced by `combine(the entry that it names, its own keys)`."""

    def whole(name: str, chain: list[str]) -> Any:
        entry = entries[name]
        if not isinstance(entry, dict) or EXTENDS not in entry:
            return entry
        parent, place = entry[EXTENDS], f"{where}.{name}.{EXTENDS}"
        if not isinstance(parent, str) or not isinstance(entries.get(parent), dict):
            others = [other for other in entries if other != name]
            raise UserError(f"{place}: give the name of one other entry, not '{parent}' ({suggest(parent, others)})")
        if parent in chain:
            raise UserError(f"{place}: these extend each other in a circle: {' -> '.join([*chain, parent])}")
        return combine(whole(parent, [*chain, parent]), {key: value for key, value in entry.items() if key != EXTENDS})

    return {name: whole(name, [name]) for name in entries}


def alternatives(kind: Any) -> list[Any]:
    """The plain types that an annotation allows."""
    if get_origin(kind) is Annotated:
        return alternatives(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [one for member in get_args(kind) for one in alternatives(member)]
    return [kind]


def settings_classes(kind: Any) -> list[type[Settings]]:
    return [one for one in alternatives(kind) if isinstance(one, type) and issubclass(one, Settings)]


def _tags(classes: list[type[Settings]]) -> list[str]:
    """The keys that say which of several classes is meant."""
    if len(classes) < 2:
        return []
    fields = classes[0].model_fields
    return [name for name, field in fields.items() if field.is_required() and get_origin(field.annotation) is Literal]


def _ruled_out(classes: list[type[Settings]], given: set[str]) -> set[str]:
    ruled_out: set[str] = set()
    for choice in (choice for one in classes for choice in one.CHOICES):
        if any(keys & given for keys in choice):
            ruled_out.update(*(keys for keys in choice if not keys & given))
    return ruled_out


def _kind_at(kind: Any, name: str) -> Any:
    """The type of a mapping's value."""
    for one in settings_classes(kind):
        if name in one.model_fields:
            return one.model_fields[name].annotation
    mappings = [one for one in alternatives(kind) if get_origin(one) is dict]
    return get_args(mappings[0])[1] if mappings else None
