"""Pool a claim that spans trials, from its parts' rows of comparisons.csv. The summary runs this, without numpy.

The claim is about the mean gain on these data sets. Its bounds are recovered from those of the parts (MOVER), so they
keep whatever the parts allow for: few runs, bias, and earlier looks.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot, isnan, nan
from statistics import fmean
from typing import NamedTuple

from fairtrial.evaluation.rows import Row
from fairtrial.evaluation.verdicts.outcomes import HOLDS, OPEN, RULED_OUT

_FIGURES = ("gain", "gain_low", "gain_high", "shown_over", "shown_under")


class PooledPart(NamedTuple):
    name: str
    data_set: str
    row: Row


@dataclass(frozen=True)
class Pooled:
    """Its fields are named as the columns of the comparisons are."""

    expect: str
    about: str
    margin: float
    level: float
    gain: float = nan
    gain_low: float = nan
    gain_high: float = nan
    shown_over: float = nan
    shown_under: float = nan
    outcome: str = OPEN
    reason: str = ""


def pool(parts: Sequence[PooledPart]) -> Pooled:
    data_sets = _by_data_set(parts)
    pooled = Pooled(
        expect=parts[0].row.expect,
        about=_weakest([part.row.about for part in parts]),
        margin=_mean(data_sets, "margin"),
        level=max((part.row.level for part in parts if not isnan(part.row.level)), default=nan),
    )
    for part in parts:
        if any(isnan(getattr(part.row, column)) for column in _FIGURES):
            return replace(pooled, reason=_because(part, "has no gain"))
    pooled = replace(
        pooled,
        gain=_mean(data_sets, "gain"),
        gain_low=_bound(data_sets, "gain_low", side=-1),
        gain_high=_bound(data_sets, "gain_high", side=1),
        shown_over=_bound(data_sets, "shown_over", side=-1),
        shown_under=_bound(data_sets, "shown_under", side=1),
    )
    outcome, reason = _outcome(pooled)
    for part in parts:
        if outcome != OPEN and part.row.bars in (outcome, "both"):
            barred = "cannot count towards a win" if outcome == HOLDS else "cannot count against the claim"
            return replace(pooled, reason=_because(part, barred))
    return replace(pooled, outcome=outcome, reason=reason)


def control_gap(parts: Sequence[PooledPart]) -> float:
    """The mean size of the controls' gaps."""
    return fmean(fmean(abs(row.control_value) for row in rows) for rows in _by_data_set(parts))


def _by_data_set(parts: Sequence[PooledPart]) -> list[list[Row]]:
    names = dict.fromkeys(part.data_set for part in parts)
    return [[part.row for part in parts if part.data_set == name] for name in names]


def _because(part: PooledPart, what: str) -> str:
    return f"{part.name} {what}" + (f": {part.row.reason}" if part.row.reason else "")


def _mean(data_sets: list[list[Row]], column: str) -> float:
    return fmean(fmean(getattr(row, column) for row in rows) for rows in data_sets)


def _bound(data_sets: list[list[Row]], column: str, side: int) -> float:
    """Bias may point the same way everywhere, so it is averaged. So is the chance in rows that share patients."""
    biases, chances = [], []
    for rows in data_sets:
        own = [_reach(row, column, side) for row in rows]
        biases.append(fmean(bias for bias, _ in own))
        chances.append(fmean(chance for _, chance in own))
    return _mean(data_sets, "gain") + side * (fmean(biases) + hypot(*chances) / len(chances))


def _reach(row: Row, column: str, side: int) -> tuple[float, float]:
    """How much of the way from a gain to its bound allows for bias, and how much for chance."""
    without_chance = row.gain_most if side > 0 else row.gain_least
    bias = 0 if isnan(without_chance) else side * (without_chance - row.gain)
    return bias, max(side * (getattr(row, column) - row.gain) - bias, 0)


def _outcome(pooled: Pooled) -> tuple[str, str]:
    margin, over, under = pooled.margin, pooled.shown_over, pooled.shown_under
    gains, loses = pooled.gain_low > 0, pooled.gain_high < 0
    if pooled.expect == "better":
        if under < margin or loses:
            return RULED_OUT, "the mean gain is real, but under the margin" if gains else ""
        return (HOLDS, "") if gains else (OPEN, "the interval holds both gains and losses")
    if over > -margin and (pooled.expect == "no_worse" or under < margin):
        return HOLDS, ""
    if pooled.expect == "no_worse" and under < -margin:
        return RULED_OUT, ""
    # With a narrow margin, each side has its own chance to err, so the difference must also be shown two-sidedly.
    if pooled.expect == "equivalent" and ((under < -margin and loses) or (over > margin and gains)):
        return RULED_OUT, ""
    return OPEN, "the interval reaches across the margin"


def _weakest(abouts: Sequence[str]) -> str:
    """What all the parts can speak of. Each says what was tested, and may go on to say where."""
    tested = "the method"
    if any("fitted model" in about for about in abouts):
        tested = "these fitted models"
    elif any("training set" in about for about in abouts):
        tested = "the method, on these training sets"
    if all(about.endswith("at new sites") for about in abouts):
        return f"{tested}, at new sites"
    return f"{tested}, at these sites" if any(about.endswith("at these sites") for about in abouts) else tested
