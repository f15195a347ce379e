"""Warnings and notes as values. Code goes by a remark's kind, and only a page reads its words."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

NOTE = "note"  # the kind of a remark that no code treats apart
LOCAL = "local"  # of one that names a patient's file, id or text. Commands print it, and no page shows it
MARKED_KEY = re.compile("\u2039(arm|attribute|group|finding)\\|([^|]*)\\|(.*?)\u203a", re.DOTALL)


@dataclass(frozen=True)
class Remark:
    kind: str
    text: str

    def __str__(self) -> str:
        return self.text

    @classmethod
    def note(cls, text: str) -> Self:
        return cls(NOTE, text)

    @classmethod
    def local(cls, text: str) -> Self:
        return cls(LOCAL, text)

    @classmethod
    def headed(cls, kind: str, detail: str) -> Self:
        """A remark that begins by naming its kind."""
        return cls(kind, f"{kind}: {detail}")

    @classmethod
    def untyped(cls, text: str) -> Self:
        """A remark from a file that records no kinds. The words before its colon were its kind."""
        return cls(text.partition(":")[0].lower(), text)


@dataclass(frozen=True)
class Exclusion(Remark):
    """A remark on cases that were left out, which a flow diagram counts. It has no text if another remark says it."""

    cases: int
    why: str

    @classmethod
    def of(cls, cases: int, why: str, text: str = "", kind: str = NOTE) -> Self:
        return cls(kind, text, int(cases), why)


def marked(kind: Literal["arm", "attribute", "group", "finding"], name: str, attribute: str = "") -> str:
    """A key within a sentence, marked so that a page can put its display name there. A group needs its `attribute`."""
    return f"\u2039{kind}|{attribute.replace('|', '')}|{name}\u203a"


def unmarked(text: str) -> str:
    return MARKED_KEY.sub(r"\3", text)


Remarks = list[Remark | str]  # as they are collected: a plain sentence stands for a note


def distinct(remarks: Iterable[Remark | str | None]) -> tuple[Remark, ...]:
    """Each remark once, in order, without the blanks."""
    return tuple(dict.fromkeys(Remark.note(one) if isinstance(one, str) else one for one in remarks if one))


def as_text(remarks: Iterable[Remark | str | None]) -> str:
    """Several remarks in one cell of a table."""
    return "; ".join(remark.text for remark in distinct(remarks))


def as_pairs(remarks: Iterable[Remark | str | None]) -> list[list[str]]:
    """[kind, text] of each remark, for JSON."""
    return [[remark.kind, remark.text] for remark in distinct(remarks)]


def from_pairs(pairs: Iterable[list[str]]) -> list[Remark]:
    return [Remark(kind, text) for kind, text in pairs]
