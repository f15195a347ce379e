"""What a reader's messages call a setting: its key in the params, or the flag of the command that is running."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_flags: ContextVar[Mapping[str, str]] = ContextVar("flags")


def option(setting: str) -> str:
    return _flags.get({}).get(setting, f"`{setting}`")


@contextmanager
def with_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """For a command without params. `flags` has each setting's flag, or "" if the command offers none."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)
