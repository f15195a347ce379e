"""The few figures of `metrics.json`, which git keeps and DVC compares."""

from math import isnan, nan
from statistics import fmean

from fairtrial.evaluation.result_files import Record
from fairtrial.evaluation.rows import JudgedClaim
from fairtrial.storage import formats

MOST_ARMS = 6
OVERALL = ("auc", "balanced_accuracy", "sensitivity", "specificity", "qwk", "mean")
GAPS = {"sensitivity_gap": "tpr_gap", "specificity_gap": "fpr_gap", "mean_gap": "mean_gap"}


def headline(estimates: list[Record], claims: list[JudgedClaim]) -> Record:
    """Each claim with the comparison that decides it; then the arms' performance and gaps, averaged over conditions."""
    found: Record = {"format": formats.VERSIONS["results"], "claims": {}, "arms": {}}
    for claim, _, row in claims:
        numbers = {name: _scalar(getattr(row, name)) for name in ("difference", "low", "high", "p", "p_holm")}
        found["claims"][claim.claim] = {"outcome": claim.outcome, "verdict": claim.verdict, **numbers}
        if claim.settled_by:
            found["claims"][claim.claim]["settled_by"] = claim.settled_by
    claimed = [arm for claim in claims for row in claim.comparisons for arm in (row.arm, row.control) if arm]
    estimates = [row for row in estimates if not row["finding"]]
    claimed = [arm for arm in claimed if any(row["arm"] == arm for row in estimates)]
    for arm in list(dict.fromkeys(claimed or [row["arm"] for row in estimates]))[:MOST_ARMS]:
        found["arms"][arm] = _figures([row for row in estimates if row["arm"] == arm])
    return found


def _figures(rows: list[Record]) -> Record:
    def mean(metric: str, attribute: str = "") -> float | None:
        values = [row["value"] for row in rows if (row["metric"], row["attribute"]) == (metric, attribute)]
        return _scalar(fmean(values or [nan]))

    measured = {row["metric"] for row in rows}
    figures: Record = {metric: mean(metric) for metric in OVERALL if metric in measured}
    if attributes := dict.fromkeys(row["attribute"] for row in rows if row["attribute"]):
        gaps = {key: metric for key, metric in GAPS.items() if metric in measured}
        figures |= {key: {name: mean(metric, name) for name in attributes} for key, metric in gaps.items()}
    return figures


def _scalar(value: float) -> float | None:
    return None if isnan(value) else float(f"{value:.4g}")
