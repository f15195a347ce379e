"""A gain is a difference in a metric's better direction. Outcomes rest on its one-sided bounds."""

from collections.abc import Callable
from dataclasses import dataclass

from fairtrial.evaluation.statistics.inference import Interval

Ends = Callable[[float], Interval]  # alpha -> a two-sided interval
SURE = 0.003  # the level at which a contrast's sign counts as known


@dataclass(frozen=True)
class Gain:
    value: float
    bounds: Callable[[float], Interval]  # level -> ends that are each wrong at most so often

    @classmethod
    def of_difference(cls, value: float, ends: Ends, direction: int) -> "Gain":
        def bounds(level: float) -> Interval:
            low, high = ends(2 * level)
            return (low, high) if direction >= 0 else (-high, -low)

        return cls(value if direction >= 0 else -value, bounds)

    @classmethod
    def of_sizes(
        cls, value: float, difference: Ends, total: Ends, unsure: tuple[bool, bool], excess: Interval = (0, 0)
    ) -> "Gain":
        """|control| - |arm|, from the intervals of arm - control and arm + control.

        `unsure` says, for the arm and the control, that its sign is not known. A bound then gets two chances to be
        wrong, one for each sign, and takes half the level. `excess` lowers the low end and raises the high one.
        """

        def bounds(level: float) -> Interval:
            low = size_bounds(difference, total, level if unsure[1] else 2 * level)[0]
            high = size_bounds(difference, total, level if unsure[0] else 2 * level)[1]
            return low - excess[0], high + excess[1]

        return cls(value, bounds)

    def p_over(self, limit: float) -> float:
        """The level at which the gain is shown to be over the limit, or 0.5 if none is enough."""
        return _least_level(lambda level: self.bounds(level)[0] > limit)

    def p_under(self, limit: float) -> float:
        return _least_level(lambda level: self.bounds(level)[1] < limit)


def size_bounds(difference: Ends, total: Ends, alpha: float) -> Interval:
    """Of |c| - |a|, which is the larger, over the signs of c, of the smaller of ±c - a and ±c + a."""
    (least, most), (least_total, most_total) = difference(alpha), total(alpha)
    low = max(min(-most, least_total), min(least, -most_total))
    high = min(max(-least, -least_total), max(most, most_total))
    return low, high


def sign_is_unsure(ends: Ends) -> bool:
    low, high = ends(SURE)
    return low < 0 < high


def _least_level(shown: Callable[[float], bool]) -> float:
    low, high = 1e-12, 0.5
    for _ in range(24):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if shown(middle) else (middle, high)
    return high
