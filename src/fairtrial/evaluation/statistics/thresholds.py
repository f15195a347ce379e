"""Thresholds on the positive class's score. A case is called positive if its score reaches the threshold."""

import numpy as np


def tuned_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """The threshold with the best balanced accuracy, halfway between two scores."""
    thresholds = _candidates(scores)
    youden = _share_above(scores[labels == 1], thresholds) - _share_above(scores[labels == 0], thresholds)
    return float(thresholds[youden.argmax()])


def threshold_for_share(scores: np.ndarray, share: float) -> float:
    """The threshold that the nearest possible share of these scores reaches."""
    thresholds = _candidates(scores)
    return float(thresholds[np.abs(_share_above(scores, thresholds) - share).argmin()])


def _candidates(scores: np.ndarray) -> np.ndarray:
    distinct = np.unique(scores)
    return np.r_[distinct[0], (distinct[1:] + distinct[:-1]) / 2, np.inf]


def _share_above(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return 1 - np.searchsorted(np.sort(scores), thresholds) / len(scores)


def threshold_for_target(scores: np.ndarray, labels: np.ndarray, metric: str, target: float) -> float:
    """The threshold that reaches a target `sensitivity` or `specificity`, and does best on the other."""
    thresholds = _candidates(scores)
    sensitivity, specificity = (
        _share_above(scores[labels == 1], thresholds),
        1 - _share_above(scores[labels == 0], thresholds),
    )
    held, other = (sensitivity, specificity) if metric == "sensitivity" else (specificity, sensitivity)
    best = np.lexsort((held, np.where(held >= target - 1e-12, other, -1)))[-1]
    return float(thresholds[best])
