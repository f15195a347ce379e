"""The one procedure: variance over runs plus variance over subjects, with a t interval. See docs/statistics.md."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
# One fold's test cases train the other folds, which no resample shows. This is Nadeau and Bengio's factor for 5 folds.
SHARED_TRAINING = 1.25
_NO_VARIANCE = 1e-6  # resamples are summed in single precision

Interval = tuple[float, float]


@dataclass(frozen=True)
class Resampled:
    """One quantity of one arm, or the paired sum or difference of two."""

    by_seed: np.ndarray  # as observed
    draws: np.ndarray  # the mean over seeds under each resample; NaN where it is undefined
    bias: float = 0.0  # what noise alone adds when groups are truly equal: the noise floor, with its sign
    slack: Interval | None = None  # how far bias may have moved the value up, and down; by default as far as `bias`
    seed_draws: np.ndarray | None = None  # [seed, resample]: the first seeds under the first resamples
    by_fold: np.ndarray | None = None  # [seed, fold]: each fold's jackknife pseudo-value

    @cached_property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def lost_draws(self) -> int:
        return int(np.isnan(self.draws).sum())

    @property
    def widening(self) -> Interval:
        """Of an interval's low end, and of its high end."""
        return self.slack or (max(self.bias, 0), -min(self.bias, 0))

    def __sub__(self, other: "Resampled") -> "Resampled":
        return self._combined(other, operator.sub, other.widening[::-1])

    def __add__(self, other: "Resampled") -> "Resampled":
        return self._combined(other, operator.add, other.widening)

    def _combined(self, other: "Resampled", how: Callable[[Any, Any], Any], widening: Interval) -> "Resampled":
        def both(name: str) -> Any:
            ours, theirs = getattr(self, name), getattr(other, name)
            return None if ours is None or theirs is None else how(ours, theirs)

        slack = (self.widening[0] + widening[0], self.widening[1] + widening[1]) if self.slack or other.slack else None
        return Resampled(both("by_seed"), both("draws"), both("bias"), slack, both("seed_draws"), both("by_fold"))


class Effect:
    """The uncertainty of resampled values whose smallest cell has `smallest` subjects, at least two.

    `unit` is how far one subject of that cell can move the value.
    """

    def __init__(self, values: Resampled, smallest: float, unit: float = 0.0) -> None:
        self.values, self.value, self.smallest, self.unit = values, values.value, smallest, unit
        self.widening = values.widening
        draws = values.draws[~np.isnan(values.draws)]
        seeds, inflation = len(values.by_seed), smallest / (smallest - 1)
        over_subjects = float(draws.var(ddof=1)) * inflation if len(draws) > 1 else np.inf
        # The part of one seed's variance over subjects that the other seeds do not share.
        unshared = _unshared_variance(values.seed_draws) * inflation
        if values.by_fold is None:
            # Obuchowski-Rockette-Hillis: the spread of the seeds already holds the unshared part.
            runs = seeds
            spread = over_runs = float(values.by_seed.var(ddof=1)) / runs if runs > 1 else 0.0
            over_subjects = max(over_subjects - unshared / seeds, 0)
        else:
            # Folds differ by their cases too, which the resamples already count.
            by_run, folds = values.by_fold[~np.isnan(values.by_fold)], values.by_fold.shape[1]
            runs = len(by_run)
            spread = float(by_run.var(ddof=1)) / runs if runs > 1 else 0.0
            one_seed = over_subjects + unshared * (seeds - 1) / seeds
            over_runs = max(spread - folds * one_seed / max(runs, 1), 0)
            over_subjects *= SHARED_TRAINING
        self.error = (over_runs + over_subjects) ** 0.5
        self.varies = self.error > _NO_VARIANCE
        self.seed_share = over_runs / self.error**2 if self.varies else 0.0
        # Welch-Satterthwaite
        spread_share = min(spread / self.error**2, 1) if self.varies else 0.0
        self.df = 1 / (spread_share**2 / max(runs - 1, 1) + (1 - self.seed_share) ** 2 / (smallest - 1))
        self.df = max(self.df, min(max(runs - 1, 1), smallest - 1))

    def _quantile(self, level: float) -> float:
        return float(stdtrit(self.df, level))

    def interval(self, alpha: float = ALPHA) -> Interval:
        """The bias is only known within a range, so it widens the ends and corrects nothing."""
        t = self._quantile(1 - alpha / 2)
        return -self._high_end(self.widening[0] - self.value, t), self._high_end(self.value + self.widening[1], t)

    def _high_end(self, value: float, t: float) -> float:
        """A resample cannot show a failure that the sample lacks.

        A true difference d that is made of such failures has a variance of unit x |d| (1 - |d|). So the interval
        also holds every d that Wilson's would hold at that variance, on either side of 0.
        """
        pull = t**2 * self.unit
        ends = [value + t * self.error, *_wilson(value, pull), *(-end for end in _wilson(-value, pull))]
        return max(ends)

    def share_interval(self, alpha: float = ALPHA) -> Interval:
        """Wilson's interval for a value between 0 and 1, at the sample size that the standard error implies.

        Unlike a symmetric interval it keeps its coverage near the ends, and 20 hits out of 20 do not give [1, 1].
        """
        share = min(max(self.value, 0), 1)
        spread = share * (1 - share)
        if not self.varies and spread > _NO_VARIANCE:
            return share, share
        pull = self._quantile(1 - alpha / 2) ** 2 * max(
            self.error**2 / spread if self.varies else 1 / self.smallest, self.unit
        )
        low, high = _wilson(share, pull) or (share, share)
        return max(low, 0), min(high, 1)

    @property
    def p(self) -> float:
        """Two-sided. It is below alpha exactly when the interval leaves out 0."""
        size = max(self.value - self.widening[0], -self.value - self.widening[1], 0)
        t = size / self.error if self.varies else np.inf if size > _NO_VARIANCE else 0.0
        if self.unit:
            t = min(t, (4 * size * (1 + size) / self.unit) ** 0.5)  # where `_high_end` first reaches across 0
        return float(2 * stdtr(self.df, -t))

    @property
    def detectable(self) -> float:
        """The smallest true difference that this trial would find four times in five, before Holm's correction."""
        return (self._quantile(1 - ALPHA / 2) + self._quantile(POWER)) * self.error + min(self.widening)


def _wilson(value: float, pull: float) -> tuple[float, ...]:
    """The solutions of (d - value)² = pull x d (1 - d), if it has any."""
    square = pull * value * (1 - value) + pull**2 / 4
    if square < 0 or not pull:
        return ()
    return (value + pull / 2 - square**0.5) / (1 + pull), (value + pull / 2 + square**0.5) / (1 + pull)


def _unshared_variance(seed_draws: np.ndarray | None) -> float:
    if seed_draws is None or len(seed_draws) < 2:
        return 0.0
    complete = seed_draws[:, ~np.isnan(seed_draws).any(axis=0)].astype(float)
    if complete.shape[1] < 2:
        return 0.0
    return float((complete - complete.mean(axis=0)).var(axis=1, ddof=1).sum()) / (len(complete) - 1)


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
