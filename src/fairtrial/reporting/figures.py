"""How every figure looks, and how it becomes part of a page, with the same bytes on every run.

Margins are fixed, as matplotlib's own layouts draw a figure several times and then take most of a report's time.
"""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from fairtrial.reporting.html import Drawing, Html, embedded, fragment

# Okabe and Ito's colours without their faint yellow, then the darker ones of Paul Tol's muted set.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"),
    *("#332288", "#882255", "#999933", "#44AA99", "#888888"),
)
_LOOK: dict[Any, Any] = {
    "text.parse_math": False,  # users' names are text
    "font.size": 8,
    "axes.labelsize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # no figure has a title, and searching for its place takes time
    "axes.formatter.limits": (-3, 4),  # so that ticks fit the margin
    "legend.frameon": False,
    "svg.hashsalt": "fairtrial",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}
_SVG_METADATA = {"Date": None, "Creator": None}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are made and saved within this, which also serves as a decorator."""
    with matplotlib.rc_context(_LOOK), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an SVG keeps the text, for its viewer's own fonts
        yield


def new_axes(width: float, height: float, left: float, bottom: float = 0.44, right: float = 0.12) -> Axes:
    """The only axes of a new figure. Its size and margins are in inches."""
    box = left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + 0.16) / height
    return Figure(figsize=(width, height)).add_axes(box)


def text_width(labels: Iterable[str]) -> float:
    """Of the longest line, in inches."""
    lines = [line for label in labels for line in label.splitlines()]
    return max(text_to_path.get_text_width_height_descent(line, FontProperties(), False)[0] for line in lines) / 72


def as_svg(figure: Any) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=_SVG_METADATA)
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", "", buffer.getvalue())  # XML forbids these


def save_pdf(figure: Figure, path: Path) -> None:
    figure.savefig(path, metadata={"CreationDate": None, "Creator": None, "Producer": None})


def on_page(axes: Axes, caption: str) -> Html:
    svg = as_svg(axes.figure)
    image = embedded(svg.encode(errors="replace"), "image/svg+xml", caption, caption)
    return replace(fragment(image), figures=(Drawing(caption, svg),))


def arm_colours(arms: Iterable[str]) -> dict[str, str]:
    """Colour-blind-safe colours in the order given. They repeat after twelve, so label marks as well."""
    return dict(zip(dict.fromkeys(arms), cycle(PALETTE), strict=False))
