"""The metrics that have one value for all groups of an attribute."""

from dataclasses import replace
from typing import Any

from fairtrial.evaluation.metrics.kinds import ALL, LOWER, NEGATIVE, POSITIVE, Array, AttributeMetric


def _range(values: Array) -> Array:
    return values.max(axis=0) - values.min(axis=0)


def _larger(first: Array, second: Array) -> Array:
    return first.clip(min=second)


def equity_scaled(overall: Array, groups: Array) -> Array:
    """ES-AUC from the overall AUC, [D], and the groups', [group, D]."""
    return overall / (1 + abs(groups - overall).sum(axis=0))


_ON_RANKS: dict[str, Any] = {"needs_scores": True, "leverage": 0.5}
_GAP: dict[str, Any] = {"direction": LOWER, "if_equal": "zero"}
_SUMMED_GAP: dict[str, Any] = _GAP | {"built_on": ("tpr", "fpr"), "calibrated": False}
_SUM = "two groups' differences in sensitivity and in false alarms, added up"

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
ENTRIES = [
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
