"""Those that need no numerical library."""

from collections.abc import Iterable

from fairtrial.remarks import Remarks
from fairtrial.studies import registry

TITLES = {name: entry.title for name, entry in registry.STUDIES.items()}
KINDS = {name: registry.arm_class(name) for name in registry.STUDIES}


def joined(texts: Iterable[str]) -> str:
    return Remarks(part for text in texts for part in text.split("; "))
