"""The pieces of every page. Text is escaped unless it is `Html`, and nothing is fetched from a network."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from itertools import cycle
from numbers import Integral, Real
from typing import Self

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from PIL.Image import Image

STYLE = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
# Okabe and Ito's colours without their faint yellow, then the darker ones of Paul Tol's muted set.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#332288", "#882255", "#999933", "#44AA99", "#888888"),
)


class Html(str):
    """Markup, which `tag` and `table` do not escape again. It keeps its figures as (caption, SVG), for export."""

    figures: list[tuple[str, str]]

    def __new__(cls, markup: object = "", figures: Iterable[tuple[str, str]] = ()) -> Self:
        html = super().__new__(cls, markup)
        html.figures = [*(markup.figures if isinstance(markup, Html) else []), *figures]
        return html


class Nothing(Html):
    """A section that has nothing to say. A notebook shows why, and a page leaves the section out."""


def nothing(why: str) -> Nothing:
    return Nothing(fragment(tag("p", why, css="muted")))


def join(children: Iterable[object]) -> Html:
    parts = [child if isinstance(child, Html) else Html(escape(str(child))) for child in children]
    return Html("".join(parts), [drawn for part in parts for drawn in part.figures])


def tag(name: str, *children: object, css: str = "", **attributes: object) -> Html:
    """An element. An underscore in an attribute's name stands for a hyphen."""
    pairs = ({"class": css} if css else {}) | attributes
    written = "".join(f' {key.replace("_", "-")}="{escape(str(value))}"' for key, value in pairs.items())
    inner = join(children)
    return Html(f"<{name}{written}>" if name == "img" else f"<{name}{written}>{inner}</{name}>", inner.figures)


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
        folded(f"Condition {name}", block, shown=place == 0) if name else block
        for place, (name, block) in enumerate(blocks.items())
    )


def bullets(texts: Iterable[object], css: str = "") -> Html:
    items = [tag("li", text) for text in dict.fromkeys(map(str, texts)) if text]
    return tag("ul", *items, css=css) if items else Html()


def page(title: str, body: str) -> str:
    """A whole page, headed by its title, around markup."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"{tag('title', title)}<style>body {{ margin: 0; background: #fff; }}\n{STYLE}</style></head>\n"
        f"<body>{tag('main', tag('h1', title), Html(body), css='ft')}</body></html>\n"
    )


def number(value: object) -> str:
    """Three decimals, or two significant digits where those would show a small number as 0."""
    if pd.isna(value):
        return "\u2013"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral) or size >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2g}" if 1e-12 < size < 0.0005 else f"{value:z.3f}"


def grid(header: Sequence[object], rows: Iterable[Sequence[object]], numeric: Iterable[int], css: str = "") -> Html:
    """A table that scrolls sideways on a narrow screen, with the `numeric` columns aligned right."""
    right = set(numeric)

    def line(cell: str, cells: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, one, css="number" if place in right else "") for place, one in enumerate(cells)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", header)), body, css=css), css="scroll", tabindex=0)


def table(frame: pd.DataFrame) -> Html:
    """A DataFrame, with its index if that is named or is not plain row numbers."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    numeric = [place for place, kind in enumerate(frame.dtypes) if pd.api.types.is_numeric_dtype(kind)]
    rows = ([cell if isinstance(cell, str) else number(cell) for cell in row] for row in frame.itertuples(index=False))
    return fragment(grid(header, rows, numeric))


def figure(fig: Figure, caption: str) -> Html:
    """A figure as an embedded SVG image, with the same bytes on every run."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "fairtrial", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, with its own fonts
        fig.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    drawing = re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", buffer.getvalue())  # XML forbids these
    source = "data:image/svg+xml;base64," + base64.b64encode(drawing.encode()).decode()
    image = Html(tag("img", src=source, alt=caption), [(caption, drawing)])
    return fragment(tag("figure", image, tag("figcaption", caption)))


def jpeg_source(image: Image) -> str:
    """The `src` of an embedded photograph."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def arm_colours(arms: Iterable[str]) -> dict[str, str]:
    """Colour-blind-safe colours in the order given. They repeat after twelve, so label marks as well."""
    return dict(zip(dict.fromkeys(arms), cycle(PALETTE), strict=False))
