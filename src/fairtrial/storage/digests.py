"""Hashes of settings and files, from which store keys and derived seeds are made."""

import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

CLOCK_TICK = 100_000_000  # nanoseconds within which a second write may leave a file's time as it was


def digest(*parts: Any) -> str:
    """A hash of JSON-like values and settings, independent of key order."""

    def plain(value: Any) -> Any:
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        raise TypeError(f"cannot hash {type(value).__name__}")

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=plain).encode()).hexdigest()[:32]


def derive_seed(*parts: Any) -> int:
    """A seed for one purpose, so that one arm's extra random draws never shift another's."""
    return int(digest(*parts)[:8], 16)


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def file_state(path: Path) -> tuple[int, int, int]:
    """What any write to a file changes, even one that restores its earlier content."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def remembered_digest(path: Path) -> str:
    """For a file that many runs look up: it is read again only after it was written to."""
    state = file_state(path)
    if time.time_ns() - state[2] < CLOCK_TICK:
        return file_digest(path)
    return _digest_in_state(path.absolute(), state)


@cache
def _digest_in_state(path: Path, state: tuple[int, int, int]) -> str:
    return file_digest(path)
