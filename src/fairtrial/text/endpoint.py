"""Where reports are requested. There is no default: images go only where the user says."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fairtrial.config.errors import UserError


@dataclass(frozen=True)
class Endpoint:
    url: str = field(repr=False)
    key: str = field(repr=False)
    concurrency: int
    timeout: float  # seconds
    attempts: int
    wait: float = 0  # seconds for a server that is down to come back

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
            # A large model takes minutes to load. Whoever bounds the attempts wants no wait beyond them.
            _count("FAIRTRIAL_WAIT", 0 if os.environ.get("FAIRTRIAL_ATTEMPTS") else 1800, least=0),
        )


def _count(name: str, default: int, least: int = 1) -> int:
    value = os.environ.get(name) or str(default)
    if not value.isdecimal() or int(value) < least:
        raise UserError(f"{name}={value}: give a whole number of at least {least}")
    return int(value)
