"""The metrics that have a value for all cases, and one for each group."""

from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, Any

from fairtrial.evaluation.metrics.kinds import ALL, LOWER, NEGATIVE, NEITHER, POSITIVE, Array, GroupMetric

if TYPE_CHECKING:
    from fairtrial.evaluation.statistics.resampling import Tallies


def _calibration_noise(t: "Tallies") -> Array:
    residuals = t.residuals / t.cases
    return abs(residuals - residuals[..., :1]).sum(axis=1, keepdims=True)


_ON_RANKS: dict[str, Any] = {"needs_scores": True, "leverage": 0.5}
_RISK_ERROR: dict[str, Any] = {"direction": LOWER, "needs_scores": True, "over_classes": "pooled", "cells": ALL}
_OF_RISKS: dict[str, Any] = {"needs_scores": True, "over_classes": "undefined", "interval": "plain", "least": -inf}
_FITTED: dict[str, Any] = _OF_RISKS | {"direction": NEITHER, "largest": inf, "leverage": 0}
_TPR = GroupMetric(
    "tpr",
    "sensitivity",
    "the share of cases with the finding that the model detects",
    "TP / (TP + FN)",
    lambda t: t.scored(t.hits / t.actual),
    cells=POSITIVE,
    repeats="sensitivity",
)
# In the order of the result tables' rows.
ENTRIES = [
    GroupMetric(
        "auc",
        "AUC",
        "the chance that a case with the finding scores above one without it; 0.5 is a coin toss",
        "chance that a positive outscores a negative, a tie counting half",
        lambda t: t.ordered_pairs / t.pairs,
        least_variance=0.5,  # a few positives may happen to hold no hard case, which no resample shows
        **_ON_RANKS,
    ),
    GroupMetric(
        "accuracy",
        "accuracy",
        "the share of all cases that the model gets right",
        "correct / all",
        lambda t: t.hits.sum(axis=1, keepdims=True) / t.cases,
        over_classes="pooled",
        cells=ALL,
    ),
    GroupMetric(
        "balanced_accuracy",
        "balanced accuracy",
        "the share that the model gets right in each class, averaged",
        "mean recall over classes",
        lambda t: t.hits / t.actual,
        leverage=0.5,
    ),
    GroupMetric(
        "macro_f1",
        "F1 score",
        "a mean of sensitivity and PPV, averaged over the classes",
        "mean over classes of 2 TP / (2 TP + FP + FN)",
        lambda t: 2 * t.hits / (t.actual + t.predicted).clip(min=1),
        over_classes="occurring",
        leverage=0.5,
    ),
    _TPR,
    GroupMetric(
        "fpr",
        "false-alarm rate",
        "the share of cases without the finding that the model flags",
        "FP / (FP + TN)",
        lambda t: t.scored(t.false_alarms / t.others),
        direction=LOWER,
        cells=NEGATIVE,
        repeats="specificity",
    ),
    GroupMetric(
        "positive_rate",
        "share flagged",
        "the share of all cases in which the model reports the finding",
        "predicted positive / all",
        lambda t: t.scored(t.predicted / t.cases),
        direction=NEITHER,
        over_classes="undefined",
        cells=ALL,
    ),
    GroupMetric(
        "brier",
        "Brier score",
        "the mean squared error of the predicted risks",
        "mean of (score - label)², or half the sum over classes",
        lambda t: t.squared_error / t.cases,
        interval="log",
        leverage=0.25,
        **_RISK_ERROR,
    ),
    GroupMetric(
        "ece",
        "calibration error",
        "how far the predicted risks lie from the observed frequencies",
        "mean of abs(frequency - score) over 10 equal-width bins, weighted by cases",
        lambda t: abs(t.residuals / t.cases).sum(axis=1, keepdims=True),
        noise=_calibration_noise,
        interval="plain",
        leverage=0,
        calibrated=False,
        **_RISK_ERROR,
    ),
    replace(_TPR, key="sensitivity", formula="TP / (TP + FN); equals tpr", repeats=""),
    GroupMetric(
        "specificity",
        "specificity",
        "the share of cases without the finding that the model clears",
        "TN / (TN + FP); equals 1 - fpr",
        lambda t: t.scored(1 - t.false_alarms / t.others),
        cells=NEGATIVE,
    ),
    GroupMetric(
        "ppv",
        "PPV",
        "the share of flagged cases that have the finding; it depends on how common that is",
        "TP / (TP + FP), at the stated prevalence if there is one",
        lambda t: t.scored(t.flagged.share),
        calls=lambda t: t.flagged.calls,
    ),
    GroupMetric(
        "npv",
        "NPV",
        "the share of cleared cases that lack the finding",
        "TN / (TN + FN), at the stated prevalence if there is one",
        lambda t: t.scored(t.cleared.share),
        calls=lambda t: t.cleared.calls,
    ),
    GroupMetric(
        "auprc",
        "average precision",
        "the PPV, averaged over all levels of sensitivity",
        "average precision: the mean, over positives, of ppv at their scores",
        lambda t: t.precisions / t.scored(t.actual),
        least_variance=3,  # that of a share of the positives (Boyd et al.), and half again for its upward bias
        **_ON_RANKS,
    ),
    GroupMetric(
        "positive_auc",
        "AUC of positives",
        "a group's sensitivity, averaged over all thresholds; a lower one means that its findings are missed more",
        "chance that a positive of the group outscores a negative of any group",
        lambda t: t.positives_against_all,
        cells=POSITIVE,
        least_variance=0.5,
        **_ON_RANKS,
    ),
    GroupMetric(
        "negative_auc",
        "AUC of negatives",
        "a group's specificity, averaged over all thresholds; a lower one means that it gets more false alarms",
        "chance that a positive of any group outscores a negative of the group",
        lambda t: t.negatives_against_all,
        cells=NEGATIVE,
        least_variance=0.5,
        **_ON_RANKS,
    ),
    GroupMetric(
        "calibration_slope",
        "calibration slope",
        "1 if the predicted risks are spread rightly; under 1 they are too extreme, and over 1 too timid",
        "slope of a logistic regression of the label on the score's logit",
        lambda t: t.calibration_slope,
        **_FITTED,
    ),
    GroupMetric(
        "calibration_intercept",
        "calibration intercept",
        "0 if the predicted risks are right on average; under 0 they are too high, and over 0 too low",
        "intercept of that regression with its slope fixed at 1",
        lambda t: t.calibration_intercept,
        **_FITTED,
    ),
    GroupMetric(
        "net_benefit",
        "net benefit",
        "the share of all cases that are rightly acted on at the stated risk, less the cost of the false alarms",
        "TP / n - FP / n x risk / (1 - risk), calling a case at a score of risk or more",
        lambda t: t.benefit / t.cases,
        setting="risk",
        cells=ALL,
        **_OF_RISKS,
    ),
    GroupMetric(
        "qwk",
        "weighted kappa",
        "how well the predicted grades agree with the true ones, a far miss counting more; 0 is chance, and 1 perfect",
        "Cohen's kappa with quadratic weights",
        lambda t: 1 - t.squared_steps / t.squared_steps_by_chance,
        tasks=("grades",),
        over_classes="pooled",
        cells=ALL,
        least=-1,
        interval="plain",
    ),
    GroupMetric(
        "mean",
        "mean",
        "the average of the cases' values",
        "sum of the values / cases",
        lambda t: t.mean,
        tasks=("values",),
        needs_scores=True,
        over_classes="pooled",
        cells=ALL,
        least=-inf,
        largest=inf,
        interval="skewed",
    ),
]
