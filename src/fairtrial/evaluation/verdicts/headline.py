"""The few figures of `metrics.json`, which git keeps and DVC compares."""

from typing import Any

import pandas as pd

from fairtrial.evaluation.results import FORMAT, deciding

MOST_ARMS = 6
OVERALL = ("auc", "balanced_accuracy", "sensitivity", "specificity")
GAPS = {"sensitivity_gap": "tpr_gap", "specificity_gap": "fpr_gap"}


def headline(estimates: pd.DataFrame, comparisons: pd.DataFrame, claims: pd.DataFrame) -> dict[str, Any]:
    """Each claim with the comparison that decides it; then the arms' performance and gaps, averaged over conditions."""
    found: dict[str, Any] = {"format": FORMAT, "claims": {}, "arms": {}}
    for claim in claims.itertuples():
        row = deciding(comparisons[comparisons.claim == claim.claim], claim.verdict, claim.outcome).iloc[0]
        numbers = {name: _scalar(row[name]) for name in ("difference", "low", "high", "p_holm")}
        found["claims"][claim.claim] = {"outcome": claim.outcome, "verdict": claim.verdict, **numbers}
        if claim.reason:
            found["claims"][claim.claim]["settled_by"] = claim.settled_by
    claimed = comparisons.loc[comparisons.claim != "", ["arm", "control"]].to_numpy().ravel()
    arms = list(dict.fromkeys(claimed[claimed != ""])) or list(dict.fromkeys(estimates.arm))
    for arm in arms[:MOST_ARMS]:
        found["arms"][arm] = _figures(estimates[estimates.arm == arm])
    return found


def _figures(rows: pd.DataFrame) -> dict[str, Any]:
    def mean(metric: str, attribute: str = "") -> float | None:
        return _scalar(rows.value[(rows.metric == metric) & (rows.attribute == attribute)].mean(skipna=False))

    figures: dict[str, Any] = {metric: mean(metric) for metric in OVERALL}
    if attributes := [name for name in dict.fromkeys(rows.attribute) if name]:
        figures |= {key: {name: mean(metric, name) for name in attributes} for key, metric in GAPS.items()}
    return figures


def _scalar(value: float) -> float | None:
    return None if pd.isna(value) else float(f"{value:.4g}")
