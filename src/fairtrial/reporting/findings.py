"""Results for each finding, cut, class or column of values."""

from fairtrial.reporting import groups, words
from fairtrial.reporting.groups import GroupResult
from fairtrial.reporting.html import Html, folded, join, tag
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.task import Breakdown

EXPLAINED = {
    "finding": "Each finding is a task of its own, on the cases where it is known.",
    "cut": "A cut asks whether a case has this grade or more.",
    "class": "Each class is set against all the others.",
    "column": "Each column is taken on the cases that have a value in it.",
}


def results(judged: Judged, breakdown: Breakdown, arms: list[str]) -> list[GroupResult]:
    """Over all cases, by condition, arm and part."""
    found = [one for name in breakdown.names for one in groups.results(judged, arms, name) if not one.attribute]
    conditions = list(dict.fromkeys(one.condition for one in found))
    return sorted(found, key=lambda one: (conditions.index(one.condition), arms.index(one.arm)))


def section(judged: Judged, breakdown: Breakdown) -> Html:
    """The first arm's table is open. With one metric, a single table holds all the arms."""
    shown = [one for one in results(judged, breakdown, judged.table_arms) if one.condition in judged.page_conditions]
    if not shown:
        return Html()
    explained, heading = EXPLAINED[breakdown.noun], tag("h2", f"Results by {breakdown.noun}")
    if breakdown.thresholds:
        explained += f" {groups.operating_points(judged, shown)}"
        explained += f" {judged.thresholds_shown}" if {threshold(judged, one) for one in shown} - {"0.5", ""} else ""
    if "ppv" in breakdown.metrics:
        explained += f" {groups.at_prevalence(judged.judge)}"
    if len(breakdown.metrics) == 1:
        table = groups.arms_side_by_side(judged, shown, breakdown.metrics[0], breakdown.noun, lambda one: one.finding)
        return join([heading, tag("p", explained, css="scope"), table])
    runs = list(dict.fromkeys((one.arm, one.condition) for one in shown))
    tables = [_table(judged, breakdown, [one for one in shown if (one.arm, one.condition) == run]) for run in runs]
    if len(runs) > 1:
        tables = [
            folded(words.model(*run), table, shown=place == 0)
            for place, (run, table) in enumerate(zip(runs, tables, strict=True))
        ]
    return join([heading, tag("p", explained, css="scope"), *tables])


def _table(judged: Judged, breakdown: Breakdown, shown: list[GroupResult]) -> Html:
    thresholds = [threshold(judged, one) for one in shown if breakdown.thresholds]
    further = {"Threshold": thresholds} if any(thresholds) else {}
    return groups.table(judged, shown, breakdown.metrics, breakdown.noun, lambda one: one.finding, further)


def threshold(judged: Judged, one: GroupResult) -> str:
    """With its range, if runs have different ones."""
    return groups.value_range(judged.thresholds(one.condition, one.arm, one.finding))
