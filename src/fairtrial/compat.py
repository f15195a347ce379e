"""Released functions and classes that nothing here uses any more. `moved.toml` serves them from their old places."""

from collections.abc import Iterable

from fairtrial.remarks import Remarks


def joined(texts: Iterable[str]) -> str:
    return Remarks(part for text in texts for part in text.split("; "))
