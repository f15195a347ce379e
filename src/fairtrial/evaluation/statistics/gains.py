"""A gain is a difference in a metric's better direction. Outcomes rest on its one-sided bounds."""

from collections.abc import Callable
from dataclasses import dataclass

from fairtrial.evaluation.statistics.resampled import Interval

Ends = Callable[[float], Interval]  # alpha -> a two-sided interval
SURE = 0.003  # the level at which a contrast's sign, or the worst group, counts as known


@dataclass(frozen=True)
class Gain:
    value: float
    interval: Ends
    # The size of a contrast whose sign is in doubt gives a bound two chances to be wrong, one for each sign. These
    # say so of the low and of the high bound, which then takes half its level.
    in_doubt: tuple[bool, bool] = (False, False)

    @classmethod
    def of_difference(cls, value: float, ends: Ends, direction: int) -> "Gain":
        def turned(alpha: float) -> Interval:
            low, high = ends(alpha)
            return -high, -low

        return cls(value, ends) if direction >= 0 else cls(-value, turned)

    @classmethod
    def of_sizes(cls, value: float, difference: Ends, total: Ends, in_doubt: tuple[bool, bool]) -> "Gain":
        """|control| - |arm|, from the intervals of d = arm - control and T = arm + control.

        It is (|T - d| - |T + d|) / 2, which is least and greatest at corners of the two intervals.
        """

        def interval(alpha: float) -> Interval:
            totals = total(alpha)
            corners = [(abs(one - d) - abs(one + d)) / 2 for d in difference(alpha) for one in totals]
            return min(corners), max(corners)

        return cls(value, interval, in_doubt)

    def bounds(self, level: float) -> Interval:
        """Ends that are each wrong at most so often."""
        if not any(self.in_doubt):
            return self.interval(2 * level)
        low, high = (level if doubt else 2 * level for doubt in self.in_doubt)
        return self.interval(low)[0], self.interval(high)[1]

    def moved(self, by: float, wider: Interval = (0, 0)) -> "Gain":
        """`wider` lowers the low end further, and raises the high one."""

        def interval(alpha: float) -> Interval:
            low, high = self.interval(alpha)
            return low + by - wider[0], high + by + wider[1]

        return Gain(self.value + by, interval, self.in_doubt)

    def within(self, others: Ends) -> "Gain":
        """Where another interval is as valid, each end is the nearer of the two."""

        def interval(alpha: float) -> Interval:
            (low, high), (least, most) = self.interval(alpha), others(alpha)
            return max(low, min(least, self.value)), min(high, max(most, self.value))

        return Gain(self.value, interval, self.in_doubt)

    @property
    def p(self) -> float:
        """Two-sided, against no gain."""
        if self.value > 0:
            return _least_level(lambda alpha: self.interval(alpha)[0] > 0, 1)
        return _least_level(lambda alpha: self.interval(alpha)[1] < 0, 1)

    @property
    def p_over(self) -> float:
        """The level at which the gain is shown to be over 0, or 0.5 if none is enough."""
        return _least_level(lambda level: self.bounds(level)[0] > 0, 0.5)

    @property
    def p_under(self) -> float:
        return _least_level(lambda level: self.bounds(level)[1] < 0, 0.5)


def sign_is_unsure(ends: Ends) -> bool:
    low, high = ends(SURE)
    return low < 0 < high


def _least_level(shown: Callable[[float], bool], high: float) -> float:
    if not shown(high):
        return high
    low = 1e-12
    for _ in range(18):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if shown(middle) else (middle, high)
    return high
