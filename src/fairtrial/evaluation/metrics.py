"""Every metric: its words, its formula, its direction, and what its resampling must allow for.

A new metric is one more entry of `METRICS`. The settings import this module, so the formulas use their arrays' own
methods and no numerical library. They work on all D draws at once, for G groups; a ratio of nothing is NaN.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from fairtrial.evaluation.statistics.resampling import Tallies

Array = Any  # of numpy
HIGHER, LOWER, NEITHER = 1, -1, 0
ALL, POSITIVE, NEGATIVE, BOTH = ("all",), ("positive",), ("negative",), ("positive", "negative")


class Compared(NamedTuple):
    """The groups of one attribute, as the formula of an `AttributeMetric` gets them."""

    tpr: Array  # [group, class, D]
    fpr: Array
    positive_rate: Array
    aucs: Array  # [1 + group, D], with everyone first
    recalls: Array  # [group x class, D]


@dataclass(frozen=True)
class Metric:
    key: str  # in the params and the result tables
    name: str  # for a reader
    meaning: str
    formula: str
    _: KW_ONLY
    direction: int = HIGHER  # which way is better
    largest: int = 1  # the top of its scale
    needs_scores: bool = False  # then no threshold changes it
    repeats: str = ""  # a metric that says the same, beside which a table leaves this one out
    # With more than two classes, it is a `mean` over them or over those `occurring` as label or prediction, the
    # `lowest` of them, one `pooled` value, or `undefined`.
    over_classes: Literal["mean", "occurring", "lowest", "pooled", "undefined"] = "mean"
    cells: tuple[str, ...] = BOTH  # the subjects that it rests on, within a group
    leverage: float = 1.0  # how far one of m subjects can move it, times m
    calibrated: bool = True  # if its intervals are not, it never rules a claim out
    # Only for an `AttributeMetric`:
    built_on: tuple[str, ...] = ()  # the groups' own metrics behind it
    if_equal: Literal["zero", "auc", None] = None  # what it is where all groups are equal, if that is known

    @property
    def is_gap(self) -> bool:
        return self.if_equal == "zero"

    @property
    def aim(self) -> str:
        return {HIGHER: "higher", LOWER: "lower", NEITHER: "neither"}[self.direction]


@dataclass(frozen=True)
class GroupMetric(Metric):
    """Has a value for all cases, and one for each group."""

    compute: Callable[["Tallies"], Array]  # [G, the classes that it is a mean over, D]
    _: KW_ONLY
    is_share: bool = True  # of cases or of pairs, which gets Wilson's interval
    least_variance: float = 0.0  # in a share's interval, as a part of the variance that its count of subjects implies
    calls: Callable[["Tallies"], Array] | None = None  # [G, class, D]: the predictions that it is a share of
    noise: Callable[["Tallies"], Array] | None = None  # as `compute`: what noise alone would give, where 0 is true


@dataclass(frozen=True)
class AttributeMetric(Metric):
    """Has one value for all groups of an attribute."""

    compute: Callable[[Compared], Array]  # [D], or [class, D] to be averaged


def _range(values: Array) -> Array:
    return values.max(axis=0) - values.min(axis=0)


def _larger(first: Array, second: Array) -> Array:
    return first.clip(min=second)


def _calibration_noise(t: "Tallies") -> Array:
    residuals = t.residuals / t.cases
    return abs(residuals - residuals[..., :1]).sum(axis=1, keepdims=True)


def equity_scaled(overall: Array, groups: Array) -> Array:
    """ES-AUC from the overall AUC, [D], and the groups', [group, D]."""
    return overall / (1 + abs(groups - overall).sum(axis=0))


_ON_RANKS: dict[str, Any] = {"needs_scores": True, "leverage": 0.5}
_RISK_ERROR: dict[str, Any] = {"direction": LOWER, "needs_scores": True, "over_classes": "pooled", "cells": ALL}
_GAP: dict[str, Any] = {"direction": LOWER, "if_equal": "zero"}
_SUMMED_GAP: dict[str, Any] = _GAP | {"built_on": ("tpr", "fpr"), "calibrated": False}
_SUM = "two groups' differences in sensitivity and in false alarms, added up"

_TPR = GroupMetric(
    "tpr",
    "sensitivity",
    "the share of cases with the finding that the model detects",
    "TP / (TP + FN)",
    lambda t: t.scored(t.hits / t.actual),
    cells=POSITIVE,
    repeats="sensitivity",
)
_TPR_GAP = AttributeMetric(
    "tpr_gap",
    "gap in sensitivity",
    "the best group's share of detected findings less the worst group's",
    "range of tpr over groups",
    lambda groups: _range(groups.tpr),
    built_on=("tpr",),
    cells=POSITIVE,
    **_GAP,
)
_FPR_GAP = AttributeMetric(
    "fpr_gap",
    "gap in specificity",
    "the best group's share of rightly cleared cases less the worst group's",
    "range of fpr over groups",
    lambda groups: _range(groups.fpr),
    built_on=("fpr",),
    cells=NEGATIVE,
    **_GAP,
)
# In the order of the result tables' rows.
_ENTRIES: list[Metric] = [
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
        is_share=False,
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
        is_share=False,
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
        "TP / (TP + FP)",
        lambda t: t.scored(t.hits / t.predicted),
        calls=lambda t: t.predicted,
    ),
    GroupMetric(
        "npv",
        "NPV",
        "the share of cleared cases that lack the finding",
        "TN / (TN + FN)",
        lambda t: t.scored((t.others - t.false_alarms) / (t.cases - t.predicted)),
        calls=lambda t: t.cases - t.predicted,
    ),
    GroupMetric(
        "auprc",
        "average precision",
        "the PPV, averaged over all levels of sensitivity",
        "average precision: the mean, over positives, of ppv at their scores",
        lambda t: t.precisions / t.scored(t.actual),
        **_ON_RANKS,
    ),
    AttributeMetric(
        "worst_auc",
        "lowest AUC",
        "the AUC of the group in which the model ranks cases worst",
        "lowest auc of a group",
        lambda groups: groups.aucs[1:].min(axis=0),
        built_on=("auc",),
        if_equal="auc",
        **_ON_RANKS,
    ),
    AttributeMetric(
        "es_auc",
        "equity-scaled AUC",
        "the AUC, lowered by as much as the groups' own AUCs differ from it",
        "auc / (1 + sum over groups of abs(auc - group's auc))",
        lambda groups: equity_scaled(groups.aucs[0], groups.aucs[1:]),
        built_on=("auc",),
        if_equal="auc",
        **_ON_RANKS,
    ),
    AttributeMetric(
        "dpd",
        "gap in the share flagged",
        "the most often flagged group's share less the least often flagged one's",
        "range of positive_rate over groups",
        lambda groups: _range(groups.positive_rate),
        built_on=("positive_rate",),
        cells=ALL,
        **_GAP,
    ),
    AttributeMetric(
        "eod",
        "gap in error rates",
        "the larger of the groups' gap in sensitivity and their gap in specificity (EOD)",
        "the larger of tpr_gap and fpr_gap",
        lambda groups: _larger(_range(groups.tpr), _range(groups.fpr)),
        built_on=("tpr", "fpr"),
        **_GAP,
    ),
    _TPR_GAP,
    _FPR_GAP,
    replace(
        _FPR_GAP, key="eopp0", formula="range of the true negative rate over groups; equals fpr_gap", repeats="fpr_gap"
    ),
    replace(_TPR_GAP, key="eopp1", formula="range of recall over groups; equals tpr_gap", repeats="tpr_gap"),
    AttributeMetric(
        "eodd",
        "summed gap",
        f"{_SUM}, so that opposite ones cancel",
        "largest abs(dTPR + dFPR) of two groups; opposite gaps cancel",
        lambda groups: _range(groups.tpr + groups.fpr),
        largest=2,
        **_SUMMED_GAP,
    ),
    AttributeMetric(
        "eodd_halved",
        "halved summed gap",
        f"half of {_SUM}",
        "eodd / 2",
        lambda groups: _range(groups.tpr + groups.fpr) / 2,
        **_SUMMED_GAP,
    ),
    AttributeMetric(
        "eodd_abs",
        "summed absolute gap",
        f"{_SUM} without their signs",
        "largest abs(dTPR) + abs(dFPR) of two groups",
        # |a| + |b| = max(|a + b|, |a - b|)
        lambda groups: _larger(_range(groups.tpr + groups.fpr), _range(groups.tpr - groups.fpr)),
        largest=2,
        **_SUMMED_GAP,
    ),
    AttributeMetric(
        "worst_cell",
        "lowest recall",
        "the share that the model gets right in its worst class of its worst group",
        "lowest recall of any class within any group",
        lambda groups: groups.recalls.min(axis=0),
        built_on=("tpr", "fpr"),
        over_classes="lowest",
    ),
]
METRICS = {metric.key: metric for metric in _ENTRIES}
GROUP_METRICS = {metric.key: metric for metric in _ENTRIES if isinstance(metric, GroupMetric)}
ATTRIBUTE_METRICS = {metric.key: metric for metric in _ENTRIES if isinstance(metric, AttributeMetric)}
