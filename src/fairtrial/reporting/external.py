"""A trial's internal and external results, side by side."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.results import Evaluation
from fairtrial.reporting.html import Html, bullets, folded, fragment, grid, join, nothing, number, tag

SHOWN = ("auc", "balanced_accuracy", "sensitivity", "specificity", "ece")


def external_section(evaluation: Evaluation, cohorts: Mapping[str, Any]) -> Html:
    if not cohorts:
        return nothing("The trial has no external cohort.")
    rows = evaluation.estimates[(evaluation.estimates.attribute == "") & evaluation.estimates.metric.isin(SHOWN)]
    found = {(row.condition, row.arm, row.metric): row for row in rows.itertuples()}
    lines = []
    for (condition, arm, metric), internal in found.items():
        others = [found.get((f"{condition} on {name}".strip(), arm, metric)) for name in cohorts]
        if any(others):
            lines.append([f"{arm} {condition}".strip(), METRICS[metric].name, *map(_cell, [internal, *others])])
    facts = []
    for name, cohort in cohorts.items():
        classes = ", ".join(f"{label} {count:,}" for label, count in cohort["classes"].items())
        title = f"{name}: {cohort['cases']:,} images of {cohort['subjects']:,} subjects ({classes})"
        facts.append(folded(title, bullets(cohort["remarks"]), shown=True))
    reading = "The models and thresholds were fitted on the trial's own cohort, and applied to the others unchanged."
    side_by_side = grid(["arm", "metric", "internal test", *cohorts], lines, range(2, 3 + len(cohorts)))
    return fragment(tag("p", reading, css="muted"), side_by_side, *facts)


def _cell(row: Any) -> Html:
    if row is None or pd.isna(row.value):
        return tag("span", "undefined", css="muted")
    return join([number(row.value), tag("small", "" if pd.isna(row.low) else f"{number(row.low)}, {number(row.high)}")])
