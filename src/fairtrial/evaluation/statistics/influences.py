"""Statistics that are no sums over cases: their observed values, and each case's influence on them.

An influence is the derivative by the case's weight. To first order, a resample moves the statistic by the weighted sum
of the influences, so that no resample has to be ranked or fitted.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

SUREST = 1e-7  # no score counts as nearer to 0 or 1, whose logits are infinite; single precision ends about here
_STEPS, _CONVERGED = 100, 1e-8  # of Newton's method


class Fit(NamedTuple):
    values: np.ndarray  # [group]; NaN where there is none
    influences: np.ndarray  # [member], on its group's value


class Ranking:
    """The cases of each fold in the order of their scores. Those of one fold and one score share a level."""

    def __init__(self, scores: np.ndarray, fold: np.ndarray) -> None:
        distinct, rank = np.unique(scores, return_inverse=True)
        keys, self._level = np.unique(fold * len(distinct) + rank, return_inverse=True)
        self._fold, self._fold_of_level = fold, keys // len(distinct)

    def below(self, counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each case, how many `counted` cases of its fold score lower, a tie counting half; and how many in all."""
        at_level = np.bincount(self._level[counted], minlength=len(self._fold_of_level))
        in_fold = np.bincount(self._fold_of_level, at_level)
        earlier_folds = (in_fold.cumsum() - in_fold)[self._fold_of_level]
        return (at_level.cumsum() - at_level / 2 - earlier_folds)[self._level], in_fold[self._fold]

    def quantiles(self) -> np.ndarray:
        """Each case's place in its fold, from 0 to 1. Unlike scores, these can be pooled over folds."""
        below, total = self.below(np.arange(len(self._level)))
        return below / total


class Placements:
    """The AUC of any cases against fixed `rivals`, within folds. Its influences are DeLong's components."""

    def __init__(self, ranking: Ranking, fold: np.ndarray, rivals: np.ndarray) -> None:
        self._ranking, self._rivals, self._rival_fold = ranking, rivals, fold[rivals]
        self._beaten, self._met = ranking.below(rivals)
        self._in_fold = np.bincount(self._rival_fold).clip(min=1)

    def of(self, cases: np.ndarray) -> tuple[float, np.ndarray]:
        """The chance that one of these cases outscores a rival of its fold, and every case's influence on it."""
        beaten, met, influences = self._beaten[cases], self._met[cases], np.zeros(len(self._met))
        if not (pairs := met.sum()):
            return np.nan, influences
        value = beaten.sum() / pairs
        influences[cases] = (beaten - value * met) / pairs
        # The cases' influences already hold how the folds differ, so the rivals' are centred within each fold.
        lost = self._ranking.below(cases)[0][self._rivals]
        usual = np.bincount(self._rival_fold, lost) / self._in_fold
        influences[self._rivals] = (usual[self._rival_fold] - lost) / pairs
        return value, influences


def precision_shares(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Each case's influence on S, the sum over positives of the precision at their scores. S / positives is AUPRC.

    These sum to S, so their weighted sum is S under other weights.
    """
    level = np.unique(-scores, return_inverse=True)[1]  # 0 is the highest score
    hits = np.bincount(level, positive)
    found, called = hits.cumsum(), np.bincount(level).cumsum()

    def from_here_down(values: np.ndarray) -> np.ndarray:
        return values[::-1].cumsum()[::-1]

    as_positive = found / called + from_here_down(hits / called)
    return positive * as_positive[level] - from_here_down(hits * found / called**2)[level]


def logits(scores: np.ndarray) -> np.ndarray:
    return logit(scores.astype(float).clip(SUREST, 1 - SUREST))


def logistic_intercepts(offset: np.ndarray, positive: np.ndarray, group: np.ndarray, groups: int) -> Fit:
    """What each group must add to its logits for its mean risk to equal its share of positives."""
    positives, cases = np.bincount(group, positive, groups), np.bincount(group, minlength=groups)
    defined = (positives > 0) & (positives < cases)
    value, low, high = np.zeros(groups), np.full(groups, -64.0), np.full(groups, 64.0)
    for _ in range(_STEPS):
        risk = expit(offset + value[group])
        information = np.where(defined, np.bincount(group, risk * (1 - risk), groups), np.inf)
        step = (positives - np.bincount(group, risk, groups)) / information
        if np.abs(step).max() < _CONVERGED:
            break
        # With extreme scores a step overshoots. The range that must hold the solution is then halved instead.
        low, high = np.where(step > 0, value, low), np.where(step < 0, value, high)
        value = np.where((low <= value + step) & (value + step <= high), value + step, (low + high) / 2)
    return Fit(np.where(defined, value + step, np.nan), (positive - risk) / information[group])


def logistic_slopes(x: np.ndarray, positive: np.ndarray, group: np.ndarray, groups: int) -> Fit:
    """Of each group's logistic regression on `x`. There is none unless the two classes overlap in `x`."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, groups)

    lowest, highest = np.full(2 * groups, np.inf), np.full(2 * groups, -np.inf)
    np.minimum.at(lowest, 2 * group + positive, x)
    np.maximum.at(highest, 2 * group + positive, x)
    defined = (lowest[::2] < highest[1::2]) & (lowest[1::2] < highest[::2])

    slope, fitted = np.zeros(groups), np.zeros(len(x))
    for _ in range(_STEPS):
        risk = expit(fitted)
        weight, residual = risk * (1 - risk), positive - risk
        weights = np.where(defined, total(weight), np.inf)
        # About the weighted mean of x, the slope and the intercept take their steps independently.
        centred = x - (total(weight * x) / weights)[group]
        influences = centred * residual / np.where(defined, total(weight * centred**2), np.inf)[group]
        step, shift = total(influences), total(residual) / weights
        slope += step
        converged = np.abs(step) / (1 + np.abs(slope)) + np.abs(shift) < _CONVERGED
        if converged.all():
            break
        fitted += shift[group] + step[group] * centred
    return Fit(np.where(defined & converged, slope, np.nan), np.where(converged[group], influences, 0))
