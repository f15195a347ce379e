"""What the first table by group leaves out: detection at all thresholds, calibration, clinical use and each finding."""

from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.reporting import claims, findings, groups
from fairtrial.reporting.html import Html, fragment, join, nothing, tag
from fairtrial.reporting.judged import Judged

CLINICAL = ("calibration_slope", "calibration_intercept", "ppv", "npv", "net_benefit")


def section(judged: Judged) -> Html:
    blocks = [
        _block(judged, "At all thresholds", groups.AT_ALL_THRESHOLDS),
        _block(judged, "Calibration and clinical use", CLINICAL, reading(judged.judge)),
        findings.by_group(judged),
    ]
    return fragment(*blocks) if any(blocks) else nothing("There are no further results by group.")


def reading(judge: JudgeSettings) -> str:
    risk = f" Net benefit calls a case at a score of {judge.risk:g} or more." if judge.risk else ""
    return f"{groups.at_prevalence(judge) or 'PPV and NPV are at the prevalence of each row.'}{risk}"


def _block(judged: Judged, heading: str, metrics: tuple[str, ...], explained: str = "") -> Html:
    if not (measured := [name for name in metrics if name in judged.measured]):
        return Html()
    table = groups.by_group(judged, groups.on_the_page(judged), measured)
    return join([tag("h3", heading), claims.terms(measured, explained), table])
