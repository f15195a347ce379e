"""Scores on validation cases, by which epochs and settings are chosen. Higher is better; NaN is undefined.

They are apart from `evaluation`, so that an edit to how verdicts are made retrains nothing.
"""

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.training.settings import Criterion
from fairtrial.training.targets import UNKNOWN, Target


def of_target(
    target: Target,
    name: Criterion,
    labels: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    predicted: np.ndarray | None = None,
) -> float:
    """Of findings, it is the mean over those for which it is defined."""
    choices = target.choices(labels, scores, predicted)
    return _mean([criterion(name, one.labels, one.scores, groups[one.known], one.predicted) for one in choices])


def criterion(
    name: Criterion, labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, predicted: np.ndarray | None = None
) -> float:
    """`scores` is (cases, classes). `predicted` is needed where it is not the top score, as in a hard vote."""
    predicted = scores.argmax(1) if predicted is None else predicted
    match name:
        case "auc":
            return auc(labels, scores)
        case "accuracy":
            return _mean(predicted == labels)
        case "balanced_accuracy":
            return _mean([_mean(predicted[labels == label] == label) for label in np.unique(labels)])
        case "macro_f1":
            return macro_f1(labels, predicted)
        case "es_auc":
            overall = auc(labels, scores)
            each = [auc(labels[inside], scores[inside]) for inside in _members(groups)]
            return overall / (1 + float(np.nansum(np.abs(overall - np.array(each)))))
        case "fair_f1":
            return macro_f1(labels, predicted) - gaps(labels, predicted, groups, scores.shape[1])["eod"]


def best(values: list[float], name: str) -> int:
    """The position of the highest value. The first wins a tie."""
    if np.isnan(values).all():
        raise UserError(
            f"{name} is undefined on the validation cases: they need two classes, and groups if it uses any"
        )
    return int(np.nanargmax(values))


def auc(labels: np.ndarray, scores: np.ndarray) -> float:
    """The mean of one-against-rest AUC over the classes that have cases. A tie counts half."""
    areas = []
    for label in np.unique(labels):
        positives, negatives = scores[labels == label, label], np.sort(scores[labels != label, label])
        if len(negatives):
            below, not_above = negatives.searchsorted(positives, "left"), negatives.searchsorted(positives, "right")
            areas.append((below + not_above).sum() / 2 / (len(positives) * len(negatives)))
    return _mean(areas)


def macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The mean of 2 TP / (2 TP + FP + FN) over the classes that are true or predicted, as in scikit-learn."""
    values = []
    for label in np.union1d(labels, predicted):
        true, said = labels == label, predicted == label
        values.append(2 * (true & said).sum() / (true.sum() + said.sum()))
    return _mean(values)


def gaps(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, classes: int) -> dict[str, float]:
    """`dpd` and `eod`, as means over the classes for which two groups have a rate."""

    def spread(said: np.ndarray, among: np.ndarray) -> float:
        rates = [said[among & inside].mean() for inside in _members(groups) if (among & inside).any()]
        return float(np.ptp(rates)) if len(rates) > 1 else float("nan")

    dpd, eod = [], []
    for label in range(1 if classes == 2 else 0, classes):
        true, said = labels == label, predicted == label
        dpd.append(spread(said, np.ones_like(true)))
        eod.append(np.maximum(spread(said, true), spread(said, ~true)))
    return {"dpd": _mean(dpd), "eod": _mean(eod)}


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return [groups == group for group in np.unique(groups) if group != UNKNOWN]


def _mean(values: np.ndarray | list[float]) -> float:
    defined = np.asarray(values, float)
    defined = defined[~np.isnan(defined)]
    return float(defined.mean()) if defined.size else float("nan")
