"""What the first table by group leaves out: detection at all thresholds, calibration, clinical use and each finding."""

from collections.abc import Sequence
from math import isnan

from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.reporting import claims, groups
from fairtrial.reporting.groups import GroupResult
from fairtrial.reporting.html import Html, folded, fragment, join, nothing, tag
from fairtrial.reporting.judged import Judged

CLINICAL = ("calibration_slope", "calibration_intercept", "ppv", "npv", "net_benefit")


def section(judged: Judged) -> Html:
    shown = groups.on_the_page(judged)
    by_side = groups.AT_ALL_THRESHOLDS if any(one.attribute for one in shown) else ()  # overall, both are the AUC
    blocks = [
        _block("At all thresholds", _table(judged, shown, by_side), by_side),
        _block("Calibration and clinical use", _table(judged, shown, CLINICAL), _defined(shown, CLINICAL)),
        _each_finding(judged, by_side),
    ]
    if not any(blocks):
        return nothing("There are no further results by group.")
    return fragment(*blocks, tag("p", reading(judged.judge), css="muted") if judged.view.calls else "")


def reading(judge: JudgeSettings) -> str:
    risk = f" Net benefit calls a case at a score of {judge.risk:g} or more." if judge.risk else ""
    return f"{groups.at_prevalence(judge) or 'PPV and NPV are at the prevalence of each row.'}{risk}"


def _defined(shown: list[GroupResult], metrics: Sequence[str]) -> list[str]:
    found = {metric for one in shown for metric, row in one.estimates.items() if not isnan(row.value)}
    return [metric for metric in metrics if metric in found]


def _table(judged: Judged, shown: list[GroupResult], metrics: Sequence[str]) -> Html:
    return groups.by_group(judged, shown, defined) if (defined := _defined(shown, metrics)) else Html()


def _block(heading: str, table: Html, metrics: Sequence[str]) -> Html:
    return join([tag("h3", heading), claims.terms(metrics), table]) if table else Html()


def _each_finding(judged: Judged, by_side: Sequence[str]) -> Html:
    if (parts := judged.view.findings) is None:
        return Html()
    blocks = []
    for name in parts.names:
        shown = groups.on_the_page(judged, name)
        main = [*parts.metrics, *by_side] if any(one.attribute for one in shown) else []  # or the top has them all
        if any(tables := [_table(judged, shown, metrics) for metrics in (main, CLINICAL)]):
            blocks.append(folded(name, *tables, shown=len(parts.names) == 1))
    return join([tag("h3", f"Each {parts.noun}"), *blocks]) if blocks else Html()
