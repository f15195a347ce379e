"""A trial's internal and external results, side by side."""

import pandas as pd

from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row
from fairtrial.reporting.frames import number
from fairtrial.reporting.html import Html, bullets, folded, fragment, grid, join, nothing, tag
from fairtrial.reporting.trial import FinishedTrial
from fairtrial.reporting.words import images_of, model

SHOWN = ("auc", "balanced_accuracy", "sensitivity", "specificity", "ece")


def external_section(trial: FinishedTrial) -> Html:
    if not (cohorts := trial.external_cohorts):
        return nothing("The trial has no external cohort.")
    rows = [row for row in trial.estimates if not row.attribute and row.metric in SHOWN]
    found = {(row.condition, row.arm, row.metric): row for row in rows}
    lines = []
    for (condition, arm, metric), internal in found.items():
        others = [found.get((f"{condition} on {trial.names.cohort(name)}".strip(), arm, metric)) for name in cohorts]
        if any(others):
            lines.append([model(arm, condition), METRICS[metric].name, *map(_cell, [internal, *others])])
    facts = []
    for name, cohort in cohorts.items():
        classes = ", ".join(f"{trial.names.finding(label)} {count:,}" for label, count in cohort["classes"].items())
        size = images_of(cohort["cases"], cohort["subjects"], trial.external_units[name], trial.item)
        title = f"{trial.names.cohort(name)}: {size} ({classes})"
        facts.append(folded(title, bullets(cohort["remarks"]), shown=True))
    reading = "The models and thresholds were fitted on the trial's own cohort, and applied to the others unchanged."
    header = ["arm", "metric", "internal test", *map(trial.names.cohort, cohorts)]
    side_by_side = grid(header, lines, range(2, 3 + len(cohorts)))
    return fragment(tag("p", reading, css="muted"), side_by_side, *facts)


def _cell(row: Row) -> Html:
    if row is None or pd.isna(row.value):
        return tag("span", "undefined", css="muted")
    return join([number(row.value), tag("small", "" if pd.isna(row.low) else f"{number(row.low)}, {number(row.high)}")])
