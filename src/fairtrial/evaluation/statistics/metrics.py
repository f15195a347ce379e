"""The metrics' formulas, on every draw at once. Shapes are as in `resampling`; C counts the scored classes."""

from dataclasses import dataclass

import numpy as np

from fairtrial.evaluation.statistics import ranking
from fairtrial.evaluation.statistics.resampling import Tallies


@dataclass(frozen=True)
class Definition:
    formula: str
    direction: int  # +1 if higher is better, -1 if lower is, 0 if neither
    cells: tuple[str, ...]  # the subjects that it rests on, within a group
    built_on: tuple[str, ...] = ()  # the per-group metrics behind a per-attribute one
    leverage: float = 1.0  # how far one of m subjects can move it, times m
    calibrated: bool = True  # if not, it never rules a claim out


_ALL, _POSITIVE, _NEGATIVE, _BOTH = ("all",), ("positive",), ("negative",), ("positive", "negative")
_RATES = ("tpr", "fpr")
DEFINITIONS = {
    "auc": Definition("chance that a positive outscores a negative, a tie counting half", +1, _BOTH, leverage=0.5),
    "accuracy": Definition("correct / all", +1, _ALL),
    "balanced_accuracy": Definition("mean recall over classes", +1, _BOTH, leverage=0.5),
    "macro_f1": Definition("mean over classes of 2 TP / (2 TP + FP + FN)", +1, _BOTH, leverage=0.5),
    "tpr": Definition("TP / (TP + FN)", +1, _POSITIVE),
    "fpr": Definition("FP / (FP + TN)", -1, _NEGATIVE),
    "positive_rate": Definition("predicted positive / all", 0, _ALL),
    "brier": Definition("mean of (score - label)², or half the sum over classes", -1, _ALL, leverage=0.25),
    "ece": Definition(
        "mean of abs(frequency - score) over 10 equal-width bins, weighted by cases",
        -1,
        _ALL,
        leverage=0,
        calibrated=False,
    ),
    "sensitivity": Definition("TP / (TP + FN); equals tpr", +1, _POSITIVE),
    "specificity": Definition("TN / (TN + FP); equals 1 - fpr", +1, _NEGATIVE),
    "ppv": Definition("TP / (TP + FP)", +1, _BOTH),
    "npv": Definition("TN / (TN + FN)", +1, _BOTH),
    "auprc": Definition("average precision: the mean, over positives, of ppv at their scores", +1, _BOTH, leverage=0.5),
    "worst_auc": Definition("lowest auc of a group", +1, _BOTH, ("auc",), 0.5),
    "es_auc": Definition("auc / (1 + sum over groups of abs(auc - group's auc))", +1, _BOTH, ("auc",), 0.5),
    "dpd": Definition("range of positive_rate over groups", -1, _ALL, ("positive_rate",)),
    "eod": Definition("the larger of tpr_gap and fpr_gap", -1, _BOTH, _RATES),
    "tpr_gap": Definition("range of tpr over groups", -1, _POSITIVE, ("tpr",)),
    "fpr_gap": Definition("range of fpr over groups", -1, _NEGATIVE, ("fpr",)),
    "eopp0": Definition("range of the true negative rate over groups; equals fpr_gap", -1, _NEGATIVE, ("fpr",)),
    "eopp1": Definition("range of recall over groups; equals tpr_gap", -1, _POSITIVE, ("tpr",)),
    "eodd": Definition(
        "largest abs(dTPR + dFPR) of two groups; opposite gaps cancel", -1, _BOTH, _RATES, calibrated=False
    ),
    "eodd_halved": Definition("eodd / 2", -1, _BOTH, _RATES, calibrated=False),
    "eodd_abs": Definition("largest abs(dTPR) + abs(dFPR) of two groups", -1, _BOTH, _RATES, calibrated=False),
    "worst_cell": Definition("lowest recall of any class within any group", +1, _BOTH, _RATES),
}
AIMS = {1: "higher", -1: "lower", 0: "neither"}
SCORE_METRICS = ("auc", "brier", "ece", "worst_auc", "es_auc", "auprc")  # no threshold changes these
CLASS_MEANS = (
    "auc",
    "balanced_accuracy",
    "macro_f1",
    "tpr",
    "fpr",
    "sensitivity",
    "specificity",
    "ppv",
    "npv",
    "auprc",
)


def noise(values: np.ndarray) -> np.ndarray:
    """Resampled minus observed: what groups that are truly equal would show."""
    return values - values[..., :1]


def tied(values: np.ndarray) -> np.ndarray:
    """[group, ..., D], with the observed values drawn together as far as their standard errors allow.

    Noise biases a largest or smallest value most where there is a tie, so this is the worst case that fits the data.
    """
    offsets = noise(values)
    errors = np.sqrt(np.nansum(offsets**2, axis=-1) / np.isfinite(offsets).sum(axis=-1))
    order = values[..., 0].argsort(axis=0)
    ranked, errors = (np.take_along_axis(one, order, axis=0) for one in (values[..., 0], errors))
    steps = np.maximum(np.diff(ranked, axis=0) - errors[1:] - errors[:-1], 0)
    closer = np.concatenate([np.zeros_like(ranked[:1]), steps.cumsum(axis=0)])
    closer += ranked.mean(axis=0) - closer.mean(axis=0)
    return np.take_along_axis(closer, order.argsort(axis=0), axis=0)[..., None] + offsets


def by_group(tallies: Tallies) -> dict[str, np.ndarray]:
    """Each per-group metric as [G, classes that it is a mean over, D]. A ratio of nothing is NaN."""
    actual, hits, false_alarms = tallies.actual, tallies.hits, tallies.false_alarms
    cases = actual.sum(axis=1, keepdims=True)
    others, predicted = cases - actual, hits + false_alarms
    scored = slice(1, 2) if actual.shape[1] == 2 else slice(None)
    recall, fpr = hits / actual, (false_alarms / others)[:, scored]
    residuals = tallies.residuals / cases
    return {
        "auc": tallies.ordered_pairs / tallies.pairs,
        "accuracy": hits.sum(axis=1, keepdims=True) / cases,
        "balanced_accuracy": recall,
        "macro_f1": ranking.f1(hits, actual, predicted),
        "tpr": recall[:, scored],
        "fpr": fpr,
        "sensitivity": recall[:, scored],
        "specificity": 1 - fpr,
        "ppv": hits[:, scored] / predicted[:, scored],
        "npv": (others - false_alarms)[:, scored] / (cases - predicted)[:, scored],
        "auprc": tallies.precisions / actual[:, scored],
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
