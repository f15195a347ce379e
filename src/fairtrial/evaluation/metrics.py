"""The metrics' formulas, on every draw at once. Shapes are as in `resampling`; C counts the scored classes."""

from dataclasses import dataclass

import numpy as np

from fairtrial import formulas
from fairtrial.evaluation.resampling import Tallies


@dataclass(frozen=True)
class Definition:
    formula: str
    direction: int  # +1 if higher is better, -1 if lower is, 0 if neither
    cells: tuple[str, ...]  # the subjects that it rests on, within a group
    built_on: tuple[str, ...] = ()  # the per-group metrics behind a per-attribute one


_ALL, _POSITIVE, _NEGATIVE, _BOTH = ("all",), ("positive",), ("negative",), ("positive", "negative")
_RATES = ("tpr", "fpr")
DEFINITIONS = {
    "auc": Definition("chance that a positive outscores a negative, a tie counting half", +1, _BOTH),
    "accuracy": Definition("correct / all", +1, _ALL),
    "balanced_accuracy": Definition("mean recall over classes", +1, _BOTH),
    "macro_f1": Definition("mean over classes of 2 TP / (2 TP + FP + FN)", +1, _BOTH),
    "tpr": Definition("TP / (TP + FN)", +1, _POSITIVE),
    "fpr": Definition("FP / (FP + TN)", -1, _NEGATIVE),
    "positive_rate": Definition("predicted positive / all", 0, _ALL),
    "brier": Definition("mean of (score - label)², or half the sum over classes", -1, _ALL),
    "ece": Definition("mean of abs(frequency - score) over 10 equal-width bins, weighted by cases", -1, _ALL),
    "worst_auc": Definition("lowest auc of a group", +1, _BOTH, ("auc",)),
    "es_auc": Definition("auc / (1 + sum over groups of abs(auc - group's auc))", +1, _BOTH, ("auc",)),
    "dpd": Definition("range of positive_rate over groups", -1, _ALL, ("positive_rate",)),
    "eod": Definition("the larger of tpr_gap and fpr_gap", -1, _BOTH, _RATES),
    "tpr_gap": Definition("range of tpr over groups", -1, _POSITIVE, ("tpr",)),
    "fpr_gap": Definition("range of fpr over groups", -1, _NEGATIVE, ("fpr",)),
    "eopp0": Definition("range of the true negative rate over groups; equals fpr_gap", -1, _NEGATIVE, ("fpr",)),
    "eopp1": Definition("range of recall over groups; equals tpr_gap", -1, _POSITIVE, ("tpr",)),
    "eodd": Definition("largest abs(dTPR + dFPR) of two groups; opposite gaps cancel", -1, _BOTH, _RATES),
    "eodd_halved": Definition("eodd / 2", -1, _BOTH, _RATES),
    "eodd_abs": Definition("largest abs(dTPR) + abs(dFPR) of two groups", -1, _BOTH, _RATES),
}
AIMS = {1: "higher", -1: "lower", 0: "neither"}
SCORE_METRICS = ("auc", "brier", "ece", "worst_auc", "es_auc")  # no threshold changes these
CLASS_MEANS = ("auc", "balanced_accuracy", "macro_f1", "tpr", "fpr")


def noise(values: np.ndarray) -> np.ndarray:
    """Resampled minus observed: what groups that are truly equal would show."""
    return values - values[..., :1]


def by_group(tallies: Tallies) -> dict[str, np.ndarray]:
    """Each per-group metric as [G, classes that it is a mean over, D]. A ratio of nothing is NaN."""
    actual, hits, false_alarms = tallies.actual, tallies.hits, tallies.false_alarms
    cases = actual.sum(axis=1, keepdims=True)
    others, predicted = cases - actual, hits + false_alarms
    scored = slice(1, 2) if actual.shape[1] == 2 else slice(None)
    recall = hits / actual
    residuals = tallies.residuals / cases
    return {
        "auc": formulas.area(tallies.ordered_pairs, actual[:, scored], others[:, scored]),
        "accuracy": hits.sum(axis=1, keepdims=True) / cases,
        "balanced_accuracy": recall,
        "macro_f1": formulas.f1(hits, actual, predicted),
        "tpr": recall[:, scored],
        "fpr": (false_alarms / others)[:, scored],
        "positive_rate": (predicted / cases)[:, scored],
        "brier": tallies.squared_error[:, None] / cases,
        "ece": np.abs(residuals).sum(axis=1, keepdims=True),
        "ece_noise": np.abs(noise(residuals)).sum(axis=1, keepdims=True),
    }


def gaps(tpr: np.ndarray, fpr: np.ndarray, positive_rate: np.ndarray) -> dict[str, np.ndarray]:
    """From rates of [compared group, C, D] to each gap's mean over classes, [D]."""
    tpr_gap, fpr_gap, eodd = np.ptp(tpr, axis=0), np.ptp(fpr, axis=0), np.ptp(tpr + fpr, axis=0)
    by_class = {
        "dpd": np.ptp(positive_rate, axis=0),
        "eod": np.maximum(tpr_gap, fpr_gap),
        "tpr_gap": tpr_gap,
        "fpr_gap": fpr_gap,
        "eopp0": fpr_gap,
        "eopp1": tpr_gap,
        "eodd": eodd,
        "eodd_halved": eodd / 2,
        "eodd_abs": np.maximum(eodd, np.ptp(tpr - fpr, axis=0)),  # |a| + |b| = max(|a + b|, |a - b|)
    }
    return {name: values.mean(axis=0) for name, values in by_class.items()}


def equity_scaled(overall: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """ES-AUC from the overall AUC, [D], and the groups', [group, D]."""
    return overall / (1 + np.abs(groups - overall).sum(axis=0))


def auc_summaries(overall: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    return {"worst_auc": groups.min(axis=0), "es_auc": equity_scaled(overall, groups)}
