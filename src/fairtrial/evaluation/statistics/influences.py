"""Statistics that are no sums over cases: their observed values, and each case's influence on them.

An influence is the derivative by the case's weight. To first order, a resample moves the statistic by the weighted sum
of the influences, so that no resample has to be ranked or fitted.
"""

import numpy as np
from scipy.special import logit

SUREST = 1e-7  # no score counts as nearer to 0 or 1, whose logits are infinite; single precision ends about here
_STEPS, _CONVERGED = 100, 1e-5  # of Newton's method, whose last step leaves an error of about its square

Fit = tuple[float, np.ndarray]  # a value, or NaN; and each case's influence on it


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

    def of(self, cases: np.ndarray) -> Fit:
        """The chance that one of these cases outscores a rival of its fold, and every case's influence on it."""
        beaten, met, influences = self._beaten[cases], self._met[cases], np.zeros(len(self._met))
        if not (pairs := met.sum()):
            return _no_fit(influences)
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


def logistic_intercept(logits: np.ndarray, positive: np.ndarray) -> Fit:
    """What must be added to the logits for the mean risk to equal the share of positives."""
    if positive.all() or not positive.any():
        return _no_fit(logits)
    value, low, high = 0.0, -64.0, 64.0
    for _ in range(_STEPS):
        risk = _risks(logits + value)
        influences = (positive - risk) / (risk @ (1 - risk))
        if abs(step := influences.sum()) < _CONVERGED:
            return value + step, influences
        # With extreme scores a step overshoots. The range that must hold the solution is then halved instead.
        low, high = (value, high) if step > 0 else (low, value)
        value = value + step if low < value + step < high else (low + high) / 2
    return _no_fit(logits)


def logistic_slope(x: np.ndarray, positive: np.ndarray) -> Fit:
    """Of the logistic regression on `x`. There is none unless the two classes overlap in `x`."""
    first, second = x[positive], x[~positive]
    if not len(first) or not len(second) or first.min() >= second.max() or second.min() >= first.max():
        return _no_fit(x)
    slope, fitted = 0.0, np.zeros(len(x))
    for _ in range(_STEPS):
        risk = _risks(fitted)
        weight, residual = risk * (1 - risk), positive - risk
        # About the weighted mean of x, the slope and the intercept take their steps independently.
        centred = x - weight @ x / weight.sum()
        influences = centred * residual / (weight @ centred**2)
        step, shift = influences.sum(), residual.sum() / weight.sum()
        slope += step
        if abs(step) / (1 + abs(slope)) + abs(shift) < _CONVERGED:
            return slope, influences
        fitted += shift + step * centred
    return _no_fit(x)


def _risks(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-36, 36)))  # quicker than `expit`, and never quite 0 or 1


def _no_fit(cases: np.ndarray) -> Fit:
    return np.nan, np.zeros(len(cases))
