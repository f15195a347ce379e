"""A quantity on each run and under each resample. Sums and multiples of such values stay paired."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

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

    def __mul__(self, factor: float) -> "Resampled":
        """By a positive number."""
        if factor == 1:
            return self
        slack = self.slack and (self.slack[0] * factor, self.slack[1] * factor)
        seed_draws, by_fold = (None if one is None else one * factor for one in (self.seed_draws, self.by_fold))
        return Resampled(self.by_seed * factor, self.draws * factor, self.bias * factor, slack, seed_draws, by_fold)

    def _combined(self, other: "Resampled", how: Callable[[Any, Any], Any], widening: Interval) -> "Resampled":
        def both(name: str) -> Any:
            ours, theirs = getattr(self, name), getattr(other, name)
            return None if ours is None or theirs is None else how(ours, theirs)

        slack = (self.widening[0] + widening[0], self.widening[1] + widening[1]) if self.slack or other.slack else None
        return Resampled(both("by_seed"), both("draws"), both("bias"), slack, both("seed_draws"), both("by_fold"))


def mean_of(parts: Sequence[Resampled]) -> Resampled:
    return reduce(operator.add, parts) * (1 / len(parts))


def pseudo_values(observed: Any, without_fold: np.ndarray) -> np.ndarray:
    """The jackknife's estimate from each fold, given the values without it along the last axis."""
    folds = without_fold.shape[-1]
    return folds * observed - (folds - 1) * without_fold
