"""AUC and F1, as both the choice of an epoch and a verdict mean them. What is undefined is NaN."""

import numpy as np


def ordered_pairs(scores: np.ndarray, positive: np.ndarray) -> float:
    """Pairs of a positive and a lower-scored negative case. A tie counts half."""
    negatives = np.sort(scores[~positive])
    below, not_above = (np.searchsorted(negatives, scores[positive], side).sum() for side in ("left", "right"))  # type: ignore[call-overload]
    return float(below + not_above) / 2


def area(pairs: np.ndarray | float, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """One class's AUC: the share of all pairs of a positive and a negative that are ordered."""
    return pairs / (positives * negatives)


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean of one-against-rest AUC over the classes that have cases. `scores` is (cases, classes)."""
    areas = []
    for label in np.unique(labels):
        positive = labels == label
        if not positive.all():
            areas.append(area(ordered_pairs(scores[:, label], positive), positive.sum(), (~positive).sum()))
    return float(np.mean(areas)) if areas else float("nan")


def f1(hits: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each class's 2 TP / (2 TP + FP + FN), from counts of cases."""
    return 2 * hits / np.maximum(actual + predicted, 1)


def counts_for_f1(actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Which classes macro-F1 is a mean over: those that are true or predicted, as in scikit-learn."""
    return actual + predicted > 0


def precision_shares(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Each case's share in S, the sum over positives of the precision at their scores. S / positives is AUPRC.

    A share is the derivative of S by the case's weight. The shares sum to S, and their weighted sum is S under other
    weights, to first order.
    """
    level = np.unique(-scores, return_inverse=True)[1]  # 0 is the highest score
    hits = np.bincount(level, positive)
    found, called = hits.cumsum(), np.bincount(level).cumsum()

    def from_here_down(values: np.ndarray) -> np.ndarray:
        return values[::-1].cumsum()[::-1]

    as_positive = found / called + from_here_down(hits / called)
    return positive * as_positive[level] - from_here_down(hits * found / called**2)[level]
