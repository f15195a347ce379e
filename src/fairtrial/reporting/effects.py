"""The one number that stands for a comparison in every sentence, table and picture, so that all give it one sign.

Against a control it is the gain, which is positive where the arm is better. Against a target it is the arm's own value.
"""

from dataclasses import dataclass
from math import isnan, nan

from fairtrial.evaluation.rows import Row

LEVEL = 0.05  # of a claim without earlier looks, and of the columns `low` and `high`


@dataclass(frozen=True)
class ShownEffect:
    name: str  # gain, difference or value
    value: float
    low: float
    high: float
    level: float  # the chance that the interval misses
    tested: tuple[float, float] = (nan, nan)  # the one-sided bounds that are set against the margin
    centre: float = 0.0  # no difference, or the target
    band: float = nan  # how far from the centre a value may lie without mattering
    sides: tuple[str, str] = ("worse", "better")  # of the centre
    sign: str = "+"  # for a format

    @property
    def confidence(self) -> str:
        return confidence(self.level)

    @property
    def number(self) -> str:
        return "undefined" if isnan(self.value) else f"{self.value:{self.sign}z.3f}"

    @property
    def interval(self) -> str:
        """In brackets, to follow the number."""
        form = f"{self.sign}z.3f"
        return "" if isnan(self.low) else f" ({self.confidence} interval {self.low:{form}} to {self.high:{form}})"


def confidence(level: float) -> str:
    return f"{round(100 * (1 - level), 2):g}%"


def level_of(row: Row) -> float:
    """Earlier releases did not record it."""
    return LEVEL if isnan(row.level) else row.level


def is_contrast(row: Row) -> bool:
    return row.aim == "closer to 0"


def effect_of(row: Row) -> ShownEffect:
    """Of a row of the comparisons."""
    if not row.control:
        return _against_target(row)
    if row.aim == "neither":
        tested = row.shown_over, row.shown_under
        ends = row.low, row.high, LEVEL
        return ShownEffect("difference", row.difference, *ends, tested, band=row.margin, sides=("lower", "higher"))
    ends = row.gain_low, row.gain_high, level_of(row)
    return ShownEffect("gain", row.gain, *ends, (row.shown_over, row.shown_under), band=row.margin)


def _against_target(row: Row) -> ShownEffect:
    target = row.control_value
    own = row.arm_value, row.low + target, row.high + target, LEVEL
    if is_contrast(row):  # its size is judged, so the limit lies on both sides of 0
        limit = target if row.expect == "better" else target + row.margin
        return ShownEffect("value", *own, band=limit, sides=("negative", "positive"))
    if row.aim == "lower":
        tested, sides = (target - row.shown_under, target - row.shown_over), ("better", "worse")
    else:
        tested = target + row.shown_over, target + row.shown_under
        sides = ("lower", "higher") if row.aim == "neither" else ("worse", "better")
    return ShownEffect("value", *own, tested, target, row.margin, sides, sign="")
