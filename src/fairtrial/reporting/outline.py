"""A notebook's cells as a page: each chapter is folded, and a section with nothing to say is absent."""

import re
from dataclasses import dataclass, field

import mistune

from fairtrial.reporting.html import Html, chapter, join, tag


@dataclass
class Passage:
    """Prose, and the outputs of the cell that it introduces."""

    prose: str = ""
    outputs: list[Html] | None = None  # None if no cell follows

    def as_html(self) -> Html:
        if self.outputs == []:
            return Html()
        return join([Html(str(mistune.html(self.prose))), *(self.outputs or [])])


@dataclass
class Heading:
    level: int
    text: str
    passages: list[Passage] = field(default_factory=list)
    below: list["Heading"] = field(default_factory=list)

    def all_passages(self) -> list[Passage]:
        return [*self.passages, *(passage for heading in self.below for passage in heading.all_passages())]

    def as_html(self) -> Html:
        cells = [passage.outputs for passage in self.all_passages() if passage.outputs is not None]
        if cells and not any(cells):
            return Html()
        parts = [part.as_html() for part in (*self.passages, *self.below)]  # type: ignore[attr-defined]
        if self.level == 2:
            return chapter(self.text, *parts)
        return join([tag("h3", self.text), *parts] if self.text else parts)


class Outline:
    def __init__(self) -> None:
        self.open = [Heading(1, "")]  # the headings that the next cell lies under

    def add_markdown(self, source: str) -> None:
        for part in re.split(r"^(#{2,3} .*)$", source, flags=re.MULTILINE):
            if found := re.fullmatch(r"(#{2,3}) (.*)", part):
                heading = Heading(len(found[1]), found[2])
                self.open = [above for above in self.open if above.level < heading.level]
                self.open[-1].below.append(heading)
                self.open.append(heading)
            elif part.strip():
                self.open[-1].passages.append(Passage(part))

    def add_outputs(self, outputs: list[Html]) -> None:
        passages = self.open[-1].passages
        if not passages or passages[-1].outputs is not None:
            passages.append(Passage())
        passages[-1].outputs = outputs

    def as_html(self) -> Html:
        return self.open[0].as_html()
