"""Where reports are requested. There is no default: images go only where the user says."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fairtrial.errors import UserError


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(repr=False)
    concurrency: int
    timeout: float  # seconds
    attempts: int

    @classmethod
    def from_environment(cls) -> "Endpoint":
        url = os.environ.get("FAIRTRIAL_ENDPOINT", "").strip().rstrip("/")
        if urlsplit(url).scheme not in ("http", "https"):
            raise UserError("engine: server needs FAIRTRIAL_ENDPOINT, an address such as http://127.0.0.1:8000/v1")
        key = os.environ.get("FAIRTRIAL_API_KEY", "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UserError("FAIRTRIAL_API_KEY holds characters that cannot be sent in a header")
        return cls(
            url.removesuffix("/chat/completions") + "/chat/completions",
            key,
            _count("FAIRTRIAL_CONCURRENCY", 8),
            _count("FAIRTRIAL_TIMEOUT", 120),
            _count("FAIRTRIAL_ATTEMPTS", 6),
        )


def _count(name: str, default: int) -> int:
    value = os.environ.get(name) or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise UserError(f"{name}={value}: give a whole number above 0")
    return int(value)
