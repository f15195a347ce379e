"""The metrics that have one value for all groups of an attribute."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import permutations
from math import inf
from typing import Any

from fairtrial.evaluation.metrics.kinds import ALL, LOWER, NEGATIVE, POSITIVE, Array, AttributeMetric


def _gap(*words: str, of: tuple[str, ...], spans: Callable[..., Any] = lambda *rates: rates, **more: Any) -> Any:
    """The largest range over groups of any of `spans`, which by default are the metrics that it is a gap `of`."""

    def compute(*rates: Array) -> Array:
        ranges = [values.max(axis=0) - values.min(axis=0) for values in spans(*rates)]
        return reduce(lambda first, second: first.clip(min=second), ranges)

    def pieces(*rates: Array, near: Any) -> list[Array]:
        return [first - second for values in spans(*rates) for first, second in permutations(values, 2)]

    key, name, meaning, formula = words
    known: dict[str, Any] = {"reads": of, "built_on": of, "direction": LOWER, "if_equal": "zero"}
    return AttributeMetric(key, name, meaning, formula, compute, pieces, **known, **more)


def equity_scaled(overall: Array, groups: Array) -> Array:
    """ES-AUC from the overall AUC, [D], and the groups', [group, D]."""
    return overall / (1 + abs(groups - overall).sum(axis=0))


def _equity_pieces(aucs: Array, near: list[Array]) -> list[Array]:
    """To first order, with a term for each group."""
    overall, groups = near[0][0], near[0][1:]
    divisor = 1 + abs(groups - overall).sum(axis=0)
    distances = (aucs[1:] - aucs[0]) * len(groups) * overall / divisor**2
    return [sign * distances - aucs[0] / divisor for sign in (1, -1)]


_ON_RANKS: dict[str, Any] = {"needs_scores": True, "leverage": 0.5}
_ON_AUCS: dict[str, Any] = _ON_RANKS | {"reads": ("aucs",), "built_on": ("auc",), "if_equal": "auc"}
_SUMMED: dict[str, Any] = {"of": ("tpr", "fpr"), "calibrated": False}
_SUM = "two groups' differences in sensitivity and in false alarms, added up"

_TPR_GAP = _gap(
    "tpr_gap",
    "gap in sensitivity",
    "the best group's share of detected findings less the worst group's",
    "range of tpr over groups",
    of=("tpr",),
    cells=POSITIVE,
)
_FPR_GAP = _gap(
    "fpr_gap",
    "gap in specificity",
    "the best group's share of rightly cleared cases less the worst group's",
    "range of fpr over groups",
    of=("fpr",),
    cells=NEGATIVE,
)
ENTRIES: list[AttributeMetric] = [
    AttributeMetric(
        "worst_auc",
        "lowest AUC",
        "the AUC of the group in which the model ranks cases worst",
        "lowest auc of a group",
        lambda aucs: aucs[1:].min(axis=0),
        lambda aucs, near: list(-aucs[1:, None]),
        **_ON_AUCS,
    ),
    AttributeMetric(
        "es_auc",
        "equity-scaled AUC",
        "the AUC, lowered by as much as the groups' own AUCs differ from it",
        "auc / (1 + sum over groups of abs(auc - group's auc))",
        lambda aucs: equity_scaled(aucs[0], aucs[1:]),
        _equity_pieces,
        **_ON_AUCS,
    ),
    _gap(
        "dpd",
        "gap in the share flagged",
        "the most often flagged group's share less the least often flagged one's",
        "range of positive_rate over groups",
        of=("positive_rate",),
        cells=ALL,
    ),
    _gap(
        "eod",
        "gap in error rates",
        "the larger of the groups' gap in sensitivity and their gap in specificity (EOD)",
        "the larger of tpr_gap and fpr_gap",
        of=("tpr", "fpr"),
    ),
    _TPR_GAP,
    _FPR_GAP,
    replace(
        _FPR_GAP, key="eopp0", formula="range of the true negative rate over groups; equals fpr_gap", repeats="fpr_gap"
    ),
    replace(_TPR_GAP, key="eopp1", formula="range of recall over groups; equals tpr_gap", repeats="tpr_gap"),
    _gap(
        "eodd",
        "summed gap",
        f"{_SUM}, so that opposite ones cancel",
        "largest abs(dTPR + dFPR) of two groups; opposite gaps cancel",
        spans=lambda tpr, fpr: [tpr + fpr],
        largest=2,
        **_SUMMED,
    ),
    _gap(
        "eodd_halved",
        "halved summed gap",
        f"half of {_SUM}",
        "eodd / 2",
        spans=lambda tpr, fpr: [(tpr + fpr) / 2],
        **_SUMMED,
    ),
    _gap(
        "eodd_abs",
        "summed absolute gap",
        f"{_SUM} without their signs",
        "largest abs(dTPR) + abs(dFPR) of two groups",
        spans=lambda tpr, fpr: [tpr + fpr, tpr - fpr],  # |a| + |b| = max(|a + b|, |a - b|)
        largest=2,
        **_SUMMED,
    ),
    AttributeMetric(
        "worst_cell",
        "lowest recall",
        "the share that the model gets right in its worst class of its worst group",
        "lowest recall of any class within any group",
        lambda recalls: recalls.min(axis=0),
        lambda recalls, near: list(-recalls[:, None]),
        reads=("recalls",),
        built_on=("tpr", "fpr"),
        over_classes="lowest",
    ),
    _gap(
        "positive_auc_gap",
        "gap in the AUC of positives",
        "the gap in sensitivity between the best and the worst group, averaged over all thresholds",
        "range of positive_auc over groups",
        of=("positive_auc",),
        cells=POSITIVE,
        **_ON_RANKS,
    ),
    _gap(
        "negative_auc_gap",
        "gap in the AUC of negatives",
        "the gap in specificity between the best and the worst group, averaged over all thresholds",
        "range of negative_auc over groups",
        of=("negative_auc",),
        cells=NEGATIVE,
        **_ON_RANKS,
    ),
    _gap(
        "mean_gap",
        "gap in the mean",
        "the highest mean of a group less the lowest",
        "range of mean over groups",
        of=("mean",),
        cells=ALL,
        largest=inf,
        tasks=("values",),
        needs_scores=True,
    ),
]
