"""A comparison's interval against its margin, as a small picture. Better is always to the right."""

from collections.abc import Iterable
from math import isnan

from fairtrial.evaluation.rows import Row
from fairtrial.reporting.html import Html, tag

LEGEND = (
    "In each picture the dot is the estimate, the thin line its 95% interval, and the thick line the 90% interval "
    "that is set against the margin. The grey band is the margin: the smallest difference that matters."
)
_MIDDLE, _TONE = 12, "var(--tone)"


def reach(rows: Iterable[Row]) -> float:
    """The farthest point from 0 that a picture of these rows must hold."""
    points = [point for row in rows for point in (row.gain, row.gain_low, row.gain_high, row.margin)]
    return max((abs(point) for point in points if not isnan(point)), default=0)


def bar(row: Row, farthest: float, tone: str) -> Html:
    if isnan(row.gain):
        return Html()

    def x(value: float) -> str:
        return f"{50 + 47 * value / (farthest or 1):.1f}%"

    def line(low: float, high: float, colour: str, width: int) -> Html:
        return tag("line", x1=x(low), x2=x(high), y1=_MIDDLE, y2=_MIDDLE, stroke=colour, stroke_width=width)

    worse, better = ("lower", "higher") if row.aim == "neither" else ("worse", "better")
    middle = "no difference" if row.control else "target"
    marks = [
        Html() if isnan(row.margin) else line(-row.margin, row.margin, "#d9dee5", 2 * _MIDDLE),
        tag("line", x1="50%", x2="50%", y1=0, y2=2 * _MIDDLE, stroke="#1c2430"),
        line(row.gain_low, row.gain_high, _TONE, 2),
        line(max(row.shown_over, row.gain_low), min(row.shown_under, row.gain_high), _TONE, 6),
        tag("circle", cx=x(row.gain), cy=_MIDDLE, r=5.5, fill="#fff", stroke=_TONE, stroke_width=3),
        tag("text", f"\u2190 {worse}", x="0", y=36),
        tag(
            "text",
            middle if isnan(row.margin) else f"margin \u00b1{row.margin:g}",
            x="50%",
            y=36,
            text_anchor="middle",
        ),
        tag("text", f"{better} \u2192", x="100%", y=36, text_anchor="end"),
    ]
    return tag("svg", *marks, css=f"bar {tone}", height=39, aria_hidden="true")
