"""The AUC of one set of scores, without resampling."""

import numpy as np


def ordered_pairs(scores: np.ndarray, positive: np.ndarray) -> float:
    """Pairs of a positive and a lower-scored negative case. A tie counts half."""
    negatives = np.sort(scores[~positive])
    below = np.searchsorted(negatives, scores[positive], "left").sum()
    not_above = np.searchsorted(negatives, scores[positive], "right").sum()
    return float(below + not_above) / 2


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean of one-against-rest AUC over the classes that have cases, or NaN. `scores` is (cases, classes)."""
    areas = []
    for label in np.unique(labels):
        positive = labels == label
        if not positive.all():
            areas.append(ordered_pairs(scores[:, label], positive) / (positive.sum() * (~positive).sum()))
    return float(np.mean(areas)) if areas else float("nan")
