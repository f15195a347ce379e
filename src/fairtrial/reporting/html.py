"""The pieces of every page. Text is escaped unless it is `Html`, and nothing is fetched from a network."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from PIL.Image import Image

STYLE = Path(__file__).with_name("style.css").read_text(encoding="utf-8")


class Drawing(NamedTuple):
    caption: str
    svg: str


@dataclass(frozen=True)
class Html:
    """Markup, which `tag` does not escape again. A page leaves out a section that has none."""

    markup: str = ""
    figures: tuple[Drawing, ...] = ()  # those within it, for export
    why_empty: str = ""  # a notebook shows this in its place

    def __bool__(self) -> bool:
        return bool(self.markup)


def nothing(why: str) -> Html:
    return Html(why_empty=why)


def join(children: Iterable[object]) -> Html:
    markup: list[str] = []
    figures: list[Drawing] = []
    for child in children:
        if isinstance(child, Html):
            markup.append(child.markup)
            figures += child.figures
        else:
            markup.append(escape(str(child)))
    return Html("".join(markup), tuple(figures))


def tag(name: str, *children: object, css: str = "", **attributes: object) -> Html:
    """An element. An underscore in an attribute's name stands for a hyphen."""
    pairs = ({"class": css} if css else {}) | attributes
    written = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in pairs.items())
    inner = join(children)
    return Html(f"<{name}{written}>" if name == "img" else f"<{name}{written}>{inner.markup}</{name}>", inner.figures)


def fragment(*children: object) -> Html:
    """A part of a page that `STYLE` applies to, and in which a notebook does not take `$` for mathematics."""
    return tag("div", *children, css="ft tex2jax_ignore mathjax_ignore")


def folded(summary: str, *children: object, shown: bool = False) -> Html:
    return tag("details", tag("summary", summary), *children, **({"open": ""} if shown else {}))


def chapter(heading: str, *children: object) -> Html:
    """A folded section of a page."""
    return tag("details", tag("summary", heading), *children, css="chapter")


def by_condition(blocks: Mapping[str, Html]) -> Html:
    """Each named condition's block under its name, with only the first one open."""
    return join(
        folded(f"Tested {name}" if name.startswith("on ") else f"Condition {name}", block, shown=place == 0)
        if name
        else block
        for place, (name, block) in enumerate(blocks.items())
    )


def bullets(texts: Iterable[object], css: str = "") -> Html:
    items = [tag("li", text) for text in dict.fromkeys(map(str, texts)) if text]
    return tag("ul", *items, css=css) if items else Html()


def panels(figures: Iterable[Html]) -> Html:
    return tag("div", *figures, css="panels")


def grid(header: Sequence[object], rows: Iterable[Sequence[object]], numeric: Iterable[int], css: str = "") -> Html:
    """A table that scrolls sideways on a narrow screen, with the `numeric` columns aligned right."""
    right = set(numeric)

    def line(cell: str, cells: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, one, css="number" if place in right else "") for place, one in enumerate(cells)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body, css=css), css="scroll", tabindex=0)


def embedded(content: bytes, media_type: str, alt: str, caption: str) -> Html:
    source = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return tag("figure", tag("img", src=source, alt=alt), tag("figcaption", caption))


def photograph(image: "Image", alt: str, caption: str) -> Html:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return embedded(file.getvalue(), "image/jpeg", alt, caption)


def page(title: str, body: Html) -> str:
    """A whole page, headed by its title."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"{tag('title', title).markup}<style>body {{ margin: 0; background: #fff; }}\n{STYLE}</style></head>\n"
        f"<body>{tag('main', tag('h1', title), body, css='ft').markup}</body></html>\n"
    )
