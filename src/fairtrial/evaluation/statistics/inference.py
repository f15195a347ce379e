"""Intervals and p-values: a t interval, which is widened where a resample cannot show what may happen."""

from functools import partial

import numpy as np
from scipy.special import stdtr, stdtrit

from fairtrial.evaluation.statistics.resampled import Interval, Resampled
from fairtrial.evaluation.statistics.variances import NO_VARIANCE, Noise, Runs, VarianceParts

ALPHA = 0.05
POWER = 0.8
SKEW_TERM = (2 * 1.96**2 + 1) / 6  # of the Cornish-Fisher expansion of t, at 95%
_ALL_RUNS = Runs()


def level_after(looks: int) -> float:
    """A claim's level after so many earlier looks at its results. The first pays nothing, and the rest sum to 3/8."""
    return ALPHA / 4 / 3 ** (looks - 1) if looks else ALPHA


def next_level(level: float) -> float:
    return min(level / 3, level_after(1))


class Effect:
    """The uncertainty of resampled values whose smallest cell has `smallest` subjects or clusters, at least two.

    `unit` is how far one subject of that cell can move a value whose cases lie between 0 and 1. For any other number,
    `room` says how far below and above the value a case may lie.
    """

    def __init__(
        self,
        values: Resampled,
        smallest: float,
        unit: float = 0.0,
        runs: Runs = _ALL_RUNS,
        *,
        follows_training: bool = False,
        room: Interval | None = None,
    ) -> None:
        self.values, self.value, self.smallest, self.unit, self.room = values, values.value, smallest, unit, room
        self.widening = values.widening
        self.noise = Noise(values, smallest, runs.distinct)
        self._variance = partial(
            self.noise.variance, shared_training=runs.shared_training, follows_training=follows_training
        )
        self.variance = self._variance(self.noise.spread)
        self.error = self.variance.total**0.5
        self._least = NO_VARIANCE * (max(room) if room else 1)
        self.varies = self.error > self._least
        # A sample that has few of the rare, large values has a small error too. So their side reaches further.
        lean = SKEW_TERM * self.noise.third_moment / self.variance.total if self.varies else 0.0
        self._lean = max(-lean, 0), max(lean, 0)
        self._quantiles: dict[float, float] = {}

    @property
    def cautious_variance(self) -> VarianceParts:
        return self._variance(self.noise.cautious_spread)

    def _quantile(self, level: float) -> float:
        if level not in self._quantiles:
            self._quantiles[level] = float(stdtrit(self.variance.df, level))
        return self._quantiles[level]

    def interval(self, alpha: float = ALPHA) -> Interval:
        """The bias is only known within a range, so it widens the ends and corrects nothing."""
        t, low, high = self._quantile(1 - alpha / 2), self.value - self.widening[0], self.value + self.widening[1]
        return -self._high_end(-low, t, side=0), self._high_end(high, t, side=1)

    def high_end_of_sum(self, largest_term: float, alpha: float) -> float:
        """Of a sum over separate cells, where the failures of one cell can explain no more than its own term."""
        return self.value - largest_term + self._high_end(largest_term, self._quantile(1 - alpha / 2), side=1)

    def _high_end(self, value: float, t: float, side: int) -> float:
        """A resample cannot show a failure that the sample lacks.

        A true difference d that is made of such failures has a variance of unit x |d| (1 - |d|). So the interval
        also holds every d that Wilson's would hold at that variance, on either side of 0.
        """
        pull, plain = t**2 * self.unit, t * self.error
        if self.room:  # failures come on top of the variance: the reach r solves r² = t² (error² + unit r (room - r))
            half = pull * self.room[side] / 2
            reach = (half + (half**2 + (1 + pull) * plain**2) ** 0.5) / (1 + pull)
            return value + max(reach, plain) + self._lean[side]
        return max([value + plain + self._lean[side], *_wilson(value, pull), *(-end for end in _wilson(-value, pull))])

    def share_interval(self, alpha: float = ALPHA) -> Interval:
        """Wilson's interval for a value between 0 and 1, at the sample size that the standard error implies.

        Unlike a symmetric interval it keeps its coverage near the ends, and 20 hits out of 20 do not give [1, 1].
        """
        share = min(max(self.value, 0), 1)
        spread = share * (1 - share)
        if not self.varies and spread > NO_VARIANCE:
            return share, share
        pull = self._quantile(1 - alpha / 2) ** 2 * max(
            self.error**2 / spread if self.varies and spread else 1 / self.smallest, self.unit
        )
        low, high = _wilson(share, pull) or (share, share)
        return max(low - self.widening[0], 0), min(high + self.widening[1], 1)

    def log_interval(self, alpha: float = ALPHA) -> Interval:
        """For a mean of errors, most of which are small: the fewer large ones a sample has, the less it varies."""
        factor = float(np.exp(min(self._quantile(1 - alpha / 2) * self.error / self.value, 30)))
        return self.value / factor, max(self.value * factor, self.interval(alpha)[1])

    @property
    def p(self) -> float:
        """Two-sided. It is below alpha exactly when the interval leaves out 0."""
        size = max(self.value - self.widening[0], -self.value - self.widening[1], 0)
        side = int(self.value < 0)  # the one towards 0
        reach = max(size - self._lean[side], 0)
        t = reach / self.error if self.varies else np.inf if reach > self._least else 0.0
        if self.room and reach:
            unseen = self.unit * reach * max(self.room[side] - reach, 0)
            t = reach / (self.error**2 + unseen) ** 0.5 if unseen else t
        elif self.unit:
            t = min(t, (4 * size * (1 + size) / self.unit) ** 0.5)  # where `_high_end` first reaches across 0
        return float(2 * stdtr(self.variance.df, -t))

    @property
    def detectable(self) -> float:
        """The smallest true difference that this trial would find four times in five."""
        return (self._quantile(1 - ALPHA / 2) + self._quantile(POWER)) * self.error + min(self.widening)


def _wilson(value: float, pull: float) -> tuple[float, ...]:
    """The solutions of (d - value)² = pull x d (1 - d), if it has any."""
    square = pull * value * (1 - value) + pull**2 / 4
    if square < 0 or not pull:
        return ()
    return (value + pull / 2 - square**0.5) / (1 + pull), (value + pull / 2 + square**0.5) / (1 + pull)


def contrast_interval(first: Effect, second: Effect, contrast: Effect, alpha: float = ALPHA) -> Interval:
    """Newcombe's interval for the difference of two shares, from the Wilson interval of each."""
    correlation = 0.0
    if first.varies and second.varies:  # a seed moves both groups
        covariance = (first.error**2 + second.error**2 - contrast.error**2) / 2
        correlation = min(max(covariance / (first.error * second.error), -1), 1)
    reach = [[abs(end - side.value) for end in side.share_interval(alpha)] for side in (first, second)]
    down, up = (
        max(a**2 + b**2 - 2 * correlation * a * b, 0) ** 0.5 for a, b in zip(reach[0], reach[1][::-1], strict=True)
    )
    return contrast.value - down, contrast.value + up


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted
