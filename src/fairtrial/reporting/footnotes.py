"""The notes of a table, each spelled out once."""

from collections.abc import Iterable

from fairtrial.config.remarks import Remark, as_text
from fairtrial.reporting.html import Html, tag


class Footnotes:
    """Numbers a table's notes, but not those that were `said` above it."""

    def __init__(self, said: Iterable[Remark]) -> None:
        self.said = set(said)
        self.numbers: dict[Remark, int] = {}

    def mark(self, remarks: Iterable[Remark]) -> Html:
        notes = [note for note in remarks if note not in self.said]
        marks = sorted({self.numbers.setdefault(note, len(self.numbers) + 1) for note in notes})
        return tag("sup", f"[{','.join(map(str, marks))}]", title=as_text(notes)) if marks else Html()

    def listed(self) -> Html:
        return tag("ol", *(tag("li", note) for note in self.numbers), css="notes") if self.numbers else Html()


def in_every(lists: Iterable[list[Remark]]) -> list[Remark]:
    first, *others = lists
    return [remark for remark in first if all(remark in other for other in others)]
