"""A comparison's interval against its margin, as a small picture."""

from collections.abc import Iterable
from math import isnan

from fairtrial.evaluation.rows import Row
from fairtrial.reporting.effects import ShownEffect, effect_of
from fairtrial.reporting.html import Html, tag

LEGEND = (
    "In each picture the dot is the estimate and the thin line its interval. A thick line joins the one-sided bounds "
    "that are set against the margin. The grey band is the margin: the smallest difference that matters."
)
_MIDDLE, _TONE = 12, "var(--tone)"


def reach(rows: Iterable[Row]) -> float:
    """The farthest distance from its centre that a picture of these rows must hold."""
    distances = []
    for effect in map(effect_of, rows):
        distances += [effect.band, *(abs(point - effect.centre) for point in (effect.value, effect.low, effect.high))]
    return max((distance for distance in distances if not isnan(distance)), default=0)


def bar(row: Row, farthest: float, tone: str) -> Html:
    effect = effect_of(row)
    if isnan(effect.low):
        return Html()

    def x(value: float) -> str:
        return f"{min(max(50 + 47 * (value - effect.centre) / (farthest or 1), 3), 97):.1f}%"

    def line(low: float, high: float, colour: str, width: int) -> Html:
        if isnan(low):
            return Html()
        return tag("line", x1=x(low), x2=x(high), y1=_MIDDLE, y2=_MIDDLE, stroke=colour, stroke_width=width)

    marks = [
        line(effect.centre - effect.band, effect.centre + effect.band, "#d9dee5", 2 * _MIDDLE),
        tag("line", x1="50%", x2="50%", y1=0, y2=2 * _MIDDLE, stroke="#1c2430"),
        line(effect.low, effect.high, _TONE, 2),
        line(*effect.tested, _TONE, 6),
        tag("circle", cx=x(effect.value), cy=_MIDDLE, r=5.5, fill="#fff", stroke=_TONE, stroke_width=3),
        tag("text", f"\u2190 {effect.sides[0]}", x="0", y=36),
        tag("text", _centre(row, effect), x="50%", y=36, text_anchor="middle"),
        tag("text", f"{effect.sides[1]} \u2192", x="100%", y=36, text_anchor="end"),
    ]
    return tag("svg", *marks, css=f"bar {tone}", height=39, aria_hidden="true")


def _centre(row: Row, effect: ShownEffect) -> str:
    if isnan(effect.band):
        return "no difference" if row.control else f"target {effect.centre:g}"
    return f"{'margin' if row.control else f'{effect.centre:g}'} \u00b1{effect.band:.3g}"
