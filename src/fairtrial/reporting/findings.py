"""Results for each finding, cut, class or column of values."""

from fairtrial.reporting import groups
from fairtrial.reporting.groups import GroupResult
from fairtrial.reporting.html import Html, folded, join, tag
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.task import Parts

EXPLAINED = {
    "finding": "Each finding is a task of its own, on the cases where it is known.",
    "cut": "A cut asks whether a case has this grade or more.",
    "class": "Each class is set against all the others.",
    "column": "Each column is taken on the cases that have a value in it.",
}


def results(judged: Judged, parts: Parts, arms: list[str]) -> list[GroupResult]:
    """Over all cases, by condition, arm and part."""
    found = [one for name in parts.names for one in groups.results(judged, arms, name) if not one.attribute]
    conditions = list(dict.fromkeys(one.condition for one in found))
    return sorted(found, key=lambda one: (conditions.index(one.condition), arms.index(one.arm)))


def section(judged: Judged, parts: Parts) -> Html:
    """The first arm's table is open. With one metric, a single table holds all the arms."""
    shown = [one for one in results(judged, parts, judged.table_arms) if one.condition in judged.page_conditions]
    if not shown:
        return Html()
    explained, heading = EXPLAINED[parts.noun], tag("h2", f"Results by {parts.noun}")
    if parts.thresholds:
        explained += f" {groups.operating_points(judged, shown)}"
        explained += f" {judged.thresholds_shown}" if {threshold(judged, one) for one in shown} - {"0.5", ""} else ""
    if "ppv" in parts.metrics:
        explained += f" {groups.at_prevalence(judged.judge)}"
    if len(parts.metrics) == 1:
        table = groups.arms_side_by_side(judged, shown, parts.metrics[0], parts.noun, lambda one: one.finding)
        return join([heading, tag("p", explained, css="scope"), table])
    runs = list(dict.fromkeys((one.arm, one.condition) for one in shown))
    tables = [_table(judged, parts, [one for one in shown if (one.arm, one.condition) == run]) for run in runs]
    if len(runs) > 1:
        tables = [
            folded(" ".join(run).strip(), table, shown=place == 0)
            for place, (run, table) in enumerate(zip(runs, tables, strict=True))
        ]
    return join([heading, tag("p", explained, css="scope"), *tables])


def _table(judged: Judged, parts: Parts, shown: list[GroupResult]) -> Html:
    thresholds = [threshold(judged, one) for one in shown if parts.thresholds]
    further = {"Threshold": thresholds} if any(thresholds) else {}
    return groups.table(judged, shown, parts.metrics, parts.noun, lambda one: one.finding, further)


def threshold(judged: Judged, one: GroupResult) -> str:
    """With its range, if runs have different ones."""
    values = judged.thresholds(one.condition, one.arm, one.finding)
    ends = dict.fromkeys(f"{value:.3g}" for value in ([min(values), max(values)] if values else []))
    return " to ".join(ends)
