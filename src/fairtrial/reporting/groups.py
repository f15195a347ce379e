"""Sensitivity, specificity, PPV and AUC by group, with counts: the one table that a page leaves open."""

from dataclasses import dataclass
from math import isnan

from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row, grouped, notes_of
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.evaluation.warnings import Caution
from fairtrial.reporting import words
from fairtrial.reporting.html import Html, grid, join, tag
from fairtrial.reporting.judged import Judged

SHOWN = ("sensitivity", "specificity", "ppv", "auc")
GAP_NAMES = {"tpr_gap": "sensitivity", "fpr_gap": "specificity"}
ROWS = 32  # beyond these, fewer arms are shown


@dataclass(frozen=True)
class GroupResult:
    condition: str
    arm: str
    attribute: str  # empty for all cases
    group: str
    subjects: int
    cases: int
    positives: int | None
    estimates: dict[str, Row]  # by metric, a row of the estimates

    @property
    def title(self) -> str:
        return f"{self.attribute}: {self.group}" if self.attribute else "All"


def results(judged: Judged, arms: list[str]) -> list[GroupResult]:
    """By condition and arm: all cases, then the attributes in the order of their largest gaps."""
    rows = [row for row in judged.estimates if row.arm in arms]
    conditions = list(dict.fromkeys(row.condition for row in rows))
    attributes = list(dict.fromkeys(["", *(row.attribute for row in [*_gaps(rows), *rows])]))
    contrasts = _contrasts({(row.attribute, row.group) for row in rows})
    shown = [row for row in judged.estimates if row.metric in SHOWN and (row.attribute, row.group) not in contrasts]
    by_group = grouped(shown, lambda row: (row.condition, row.arm, row.attribute, row.group))
    found = []
    for (condition, arm, attribute, group), own in by_group.items():
        if arm not in arms:
            continue
        estimates = {row.metric: row for row in own}
        if arm in judged.baselines:  # it moves only its arm's threshold, so it has that arm's AUC
            of_base = by_group[condition, judged.baselines[arm][0], attribute, group]
            estimates |= {row.metric: row for row in of_base if METRICS[row.metric].needs_scores}
        counts = own[0].subjects, own[0].cases, judged.positives(condition, attribute, group)
        found.append(GroupResult(condition, arm, attribute, group, *counts, estimates))
    return sorted(
        found, key=lambda one: (conditions.index(one.condition), arms.index(one.arm), attributes.index(one.attribute))
    )


def _contrasts(names: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Among these (attribute, group). A group's own name may hold " - ", so a contrast is known by both its sides."""
    found = set()
    for attribute, group in names:
        parts = group.split(" - ")
        for cut in range(1, len(parts)):
            if {(attribute, " - ".join(parts[:cut])), (attribute, " - ".join(parts[cut:]))} <= names:
                found.add((attribute, group))
    return found


def within_noise(gap: Row) -> bool:
    return any(note.kind == Caution.WITHIN_NOISE for note in notes_of(gap))


def _gaps(rows: list[Row]) -> list[Row]:
    """Those that chance does not explain come first, each kind from the largest down."""
    gaps = [row for row in rows if row.metric in GAP_NAMES and not isnan(row.low)]
    return sorted(gaps, key=lambda gap: (within_noise(gap), -gap.value))


def largest_gap(judged: Judged, shown: list[GroupResult]) -> str:
    keys = {(one.condition, one.arm) for one in shown}
    if not (gaps := _gaps([row for row in judged.estimates if (row.condition, row.arm) in keys])):
        return ""
    if within_noise(gap := gaps[0]):
        return "No gap in sensitivity or specificity is beyond chance, which does not show that there is none."
    metric, who = GAP_NAMES[gap.metric], " ".join(filter(None, [gap.arm, gap.condition and f"({gap.condition})"]))
    values = {
        one.group: one.estimates[metric].value
        for one in shown
        if (one.condition, one.arm, one.attribute) == (gap.condition, gap.arm, gap.attribute)
        and one.group != UNKNOWN
        and not isnan(one.estimates[metric].low)
    }
    ends = ""
    if len(judged.classes) == 2 and values:  # with more classes, a gap is a mean over them
        best, worst = max(values, key=values.__getitem__), min(values, key=values.__getitem__)
        ends = f": {values[best]:.2f} for {best} against {values[worst]:.2f} for {worst}"
    size = words.interval(gap.value, gap.low, gap.high, digits=2)
    return f"The largest gap beyond chance is {size}, in the {metric} of {who} by {gap.attribute}{ends}."


def operating_points(judged: Judged, shown: list[GroupResult]) -> str:
    arms: dict[str, dict[str, None]] = {}
    for one in shown:
        arms.setdefault(judged.called_by(one.condition, one.arm), {})[one.arm] = None
    points = [point + (f" ({', '.join(own)})" if len(arms) > 1 else "") for point, own in arms.items()]
    return f"A case was called by {words.joined(points)}."


def reading(judged: Judged, shown: list[GroupResult]) -> str:
    """What the figures count, and at which operating point."""
    finding = f"The finding is \u201c{judged.classes[-1]}\u201d."
    if len(judged.classes) > 2:
        finding = f"Each class is taken in turn as the finding: {'; '.join(judged.classes)}."
        finding += " Figures and gaps are means over them, so a gap can exceed the difference of two rows."
    return (
        f"{finding} {operating_points(judged, shown)} Brackets hold 95% intervals, which need "
        f"{MIN_SUBJECTS} {judged.counted} of each kind."
    )


def on_the_page(judged: Judged) -> list[GroupResult]:
    shown = results(judged, judged.table_arms)
    # Of the trial's own conditions, the first that is claimed; and every external cohort.
    first = next((row.condition for row in judged.claimed if judged.test_cases(row.condition)), shown[0].condition)
    external = {one.condition for one in shown if not judged.test_cases(one.condition)}
    shown = [one for one in shown if one.condition in (first, *external)]
    arms = list(dict.fromkeys(one.arm for one in shown))
    arms = arms[: max(2, ROWS * len(arms) // len(shown))]
    return [one for one in shown if one.arm in arms]


def section(judged: Judged) -> Html:
    shown = on_the_page(judged)
    binary = len(judged.classes) == 2
    header = ["Model and group", *(words.capitalised(METRICS[metric].name) for metric in SHOWN)]
    header += [*map(words.capitalised, judged.counts(0, 0)), *(["With the finding"] if binary else [])]
    lines = []
    for one in shown:
        name = one.title if one.attribute else join([tag("b", f"{one.arm} {one.condition}".strip()), ": all"])
        positives = ["" if one.positives is None else f"{one.positives:,}"] if binary else []
        figures = [_figure(one.estimates.get(metric)) for metric in SHOWN]
        lines.append([name, *figures, *judged.counts(one.subjects, one.cases).values(), *positives])
    return join(
        [
            tag("h2", "Results by group" if any(one.attribute for one in shown) else "Results"),
            tag("p", tag("b", largest_gap(judged, shown)), " ", reading(judged, shown), css="scope"),
            tag("div", grid(header, lines, range(1, len(header)), "groups"), css="tall"),
        ]
    )


def _figure(row: Row) -> Html:
    if row is None or isnan(row.value):
        return tag("span", "undefined", css="muted")
    ends = "" if isnan(row.low) else f"({row.low:.2f} to {row.high:.2f})"
    return join([f"{row.value:.2f} ", tag("span", ends, css="interval")])
