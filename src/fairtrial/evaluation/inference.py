"""The one procedure: variance over seeds plus variance over subjects, with a t interval. See docs/statistics.md."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8
_NO_VARIANCE = 1e-6  # resamples are summed in single precision


@dataclass(frozen=True)
class Series:
    """One quantity of one arm, or the paired sum or difference of two."""

    by_seed: np.ndarray  # as observed
    draws: np.ndarray  # the mean over seeds under each resample; NaN where it is undefined
    bias: float = 0.0  # what noise alone adds when groups are truly equal: the noise floor, with its sign

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    def __sub__(self, other: "Series") -> "Series":
        return Series(self.by_seed - other.by_seed, self.draws - other.draws, self.bias - other.bias)

    def __add__(self, other: "Series") -> "Series":
        return Series(self.by_seed + other.by_seed, self.draws + other.draws, self.bias + other.bias)


class Effect:
    """The uncertainty of a series whose smallest cell has `smallest` subjects, at least two."""

    def __init__(self, series: Series, smallest: int) -> None:
        self.value, self.bias, self.smallest = series.value, series.bias, smallest
        seeds = len(series.by_seed)
        draws = series.draws[~np.isnan(series.draws)]
        self.lost_draws = len(series.draws) - len(draws)
        over_seeds = float(series.by_seed.var(ddof=1)) / seeds if seeds > 1 else 0.0
        over_subjects = float(draws.var(ddof=1)) * smallest / (smallest - 1) if len(draws) > 1 else np.inf
        self.error = (over_seeds + over_subjects) ** 0.5
        self.varies = self.error > _NO_VARIANCE
        self.seed_share = over_seeds / self.error**2 if self.varies else 0.0
        # Welch-Satterthwaite
        self.df = 1 / (self.seed_share**2 / max(seeds - 1, 1) + (1 - self.seed_share) ** 2 / (smallest - 1))

    def _quantile(self, level: float) -> float:
        return float(stdtrit(self.df, level))

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        """The bias can be anything up to the noise floor, so it widens one end and corrects nothing."""
        half = self._quantile(1 - alpha / 2) * self.error
        return self.value - half - max(self.bias, 0), self.value + half - min(self.bias, 0)

    def share_interval(self) -> tuple[float, float]:
        """Wilson's interval for a value between 0 and 1, at the sample size that the standard error implies.

        Unlike a symmetric interval it keeps its coverage near the ends, and 20 hits out of 20 do not give [1, 1].
        """
        share = min(max(self.value, 0), 1)
        spread = share * (1 - share)
        if not self.varies and spread > _NO_VARIANCE:
            return share, share
        pull = self._quantile(1 - ALPHA / 2) ** 2 * (self.error**2 / spread if self.varies else 1 / self.smallest)
        half = (pull * spread + pull**2 / 4) ** 0.5
        return max((share + pull / 2 - half) / (1 + pull), 0), min((share + pull / 2 + half) / (1 + pull), 1)

    @property
    def p(self) -> float:
        """Two-sided. It is below alpha exactly when the interval leaves out 0."""
        size = max(abs(self.value) - abs(self.bias), 0) if self.value * self.bias > 0 else abs(self.value)
        if not self.varies:
            return float(size <= _NO_VARIANCE)
        return float(2 * stdtr(self.df, -size / self.error))

    @property
    def detectable(self) -> float:
        """The smallest true difference that this trial would find four times in five, before Holm's correction."""
        return (self._quantile(1 - ALPHA / 2) + self._quantile(POWER)) * self.error + abs(self.bias)


def contrast_interval(first: Effect, second: Effect, contrast: Effect) -> tuple[float, float]:
    """Newcombe's interval for the difference of two shares, from the Wilson interval of each."""
    correlation = 0.0
    if first.varies and second.varies:  # a seed moves both groups
        covariance = (first.error**2 + second.error**2 - contrast.error**2) / 2
        correlation = min(max(covariance / (first.error * second.error), -1), 1)
    reach = [[abs(end - side.value) for end in side.share_interval()] for side in (first, second)]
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
