"""Warnings and notes as values. Code goes by a remark's kind, and only a page reads its words."""

from collections.abc import Iterable
from typing import Self

NOTE = "note"  # the kind of a remark that no code treats apart


class Remark(str):
    """A sentence with a kind."""

    kind: str

    def __new__(cls, kind: str, text: str) -> Self:
        remark = super().__new__(cls, text)
        remark.kind = str(kind)
        return remark

    def __reduce__(self) -> tuple:
        return Remark, (self.kind, str(self))

    @classmethod
    def headed(cls, kind: str, detail: str) -> Self:
        """A remark that begins by naming its kind."""
        return cls(kind, f"{kind}: {detail}")

    @classmethod
    def untyped(cls, text: str) -> Self:
        """A remark from a file that records no kinds. The words before its colon were its kind."""
        return cls(text.partition(":")[0].lower(), text)


class Remarks(str):
    """Several remarks that read as one text, such as a table's cell, and stay apart in `parts`."""

    parts: tuple[Remark, ...]

    def __new__(cls, texts: Iterable[str] = ()) -> Self:
        parts = tuple(dict.fromkeys(part for text in texts for part in parts_of(text)))
        remarks = super().__new__(cls, "; ".join(parts))
        remarks.parts = parts
        return remarks

    def __reduce__(self) -> tuple:
        return Remarks, (self.parts,)


def parts_of(text: str) -> tuple[Remark, ...]:
    """The remarks in a text. A plain one is a single note, whatever its punctuation."""
    if isinstance(text, Remarks):
        return text.parts
    if not text:
        return ()
    return (text if isinstance(text, Remark) else Remark(NOTE, text),)


def as_pairs(texts: Iterable[str]) -> list[list[str]]:
    """[kind, text] of each remark, for JSON."""
    return [[part.kind, str(part)] for part in Remarks(texts).parts]


def from_pairs(pairs: Iterable[list[str]]) -> list[Remark]:
    return [Remark(kind, text) for kind, text in pairs]
