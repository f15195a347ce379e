"""A task's main metrics by group, with counts: the table that every page leaves open."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from types import MappingProxyType

from fairtrial.config.errors import joined
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.metrics import GROUP_METRICS, METRICS
from fairtrial.evaluation.rows import Row, grouped, notes_of
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.evaluation.warnings import PARTIAL, Caution
from fairtrial.reporting import words
from fairtrial.reporting.footnotes import Footnotes
from fairtrial.reporting.html import Html, grid, join, tag
from fairtrial.reporting.judged import Judged

AT_ALL_THRESHOLDS = ("positive_auc", "negative_auc")
GAPS_AT_ALL_THRESHOLDS = {f"{metric}_gap": metric for metric in AT_ALL_THRESHOLDS}
ROWS = 32  # beyond these, fewer arms are shown


@dataclass(frozen=True)
class GroupResult:
    condition: str
    arm: str
    attribute: str  # empty for all cases
    group: str
    finding: str  # empty for the whole task
    subjects: int
    cases: int
    positives: int | None
    estimates: dict[str, Row]  # by metric, a row of the estimates

    @property
    def title(self) -> str:
        return f"{self.attribute}: {self.group}" if self.attribute else "All"


Namer = Callable[[GroupResult], object]  # gives the first cell of a line


def results(judged: Judged, arms: list[str], finding: str = "") -> list[GroupResult]:
    """By condition and arm: all cases, then the attributes in the order of their largest gaps."""
    everyones = judged.by_finding.get(finding, [])
    rows = [row for row in everyones if row.arm in arms]
    conditions = list(dict.fromkeys(row.condition for row in rows))
    attributes = list(dict.fromkeys(["", *(row.attribute for row in [*_gaps(judged, rows), *rows])]))
    contrasted = contrasts(rows)
    shown = [row for row in everyones if row.metric in GROUP_METRICS and not row.adjusted]
    by_group = grouped(shown, lambda row: (row.condition, row.arm, row.attribute, row.group))
    found = []
    for (condition, arm, attribute, group), own in by_group.items():
        if arm not in arms or (attribute, group) in contrasted:
            continue
        estimates = {row.metric: row for row in own}
        if arm in judged.baselines:  # it moves only its arm's threshold, so it has that arm's AUC
            of_base = by_group[condition, judged.baselines[arm][0], attribute, group]
            estimates |= {row.metric: row for row in of_base if METRICS[row.metric].needs_scores}
        counts = own[0].subjects, own[0].cases, judged.positives(condition, attribute, group, finding)
        found.append(GroupResult(condition, arm, attribute, group, finding, *counts, estimates))
    return sorted(
        found, key=lambda one: (conditions.index(one.condition), arms.index(one.arm), attributes.index(one.attribute))
    )


def contrasts(rows: Iterable[Row]) -> dict[tuple[str, str], tuple[str, str]]:
    """The two sides of each (attribute, group) that is a raw contrast. A group's own name may hold " - "."""
    names, found = {(row.attribute, row.group) for row in rows}, {}
    for attribute, group in names:
        parts = group.split(" - ")
        for cut in range(1, len(parts)):
            first, second = " - ".join(parts[:cut]), " - ".join(parts[cut:])
            if {(attribute, first), (attribute, second)} <= names:
                found[attribute, group] = first, second
    return found


def within_noise(gap: Row) -> bool:
    return any(note.kind == Caution.WITHIN_NOISE for note in notes_of(gap))


def _gaps(judged: Judged, rows: list[Row]) -> list[Row]:
    """Those that chance does not explain come first, each kind from the largest down."""

    def telling(row: Row) -> Mapping[str, str]:
        return GAPS_AT_ALL_THRESHOLDS if (row.condition, row.arm) in judged.near_constant else judged.view.gaps

    gaps = [row for row in rows if row.metric in telling(row) and not isnan(row.low)]
    return sorted(gaps, key=lambda gap: (within_noise(gap), -gap.value))


def largest_gap(judged: Judged, shown: list[GroupResult]) -> str:
    keys = {(one.condition, one.arm) for one in shown if one.attribute}
    gaps = _gaps(judged, [row for row in judged.estimates if (row.condition, row.arm) in keys])
    sentences = [_largest(judged, shown, gaps)] if gaps else []
    if silent := list(
        dict.fromkeys(one.arm for one in shown if (one.condition, one.arm) in keys & judged.near_constant)
    ):
        some = (
            f" for some {judged.view.findings.noun}s" if judged.view.averages_findings and judged.view.findings else ""
        )
        taken = any(gap.metric in GAPS_AT_ALL_THRESHOLDS for gap in gaps)
        so = "those gaps are taken over all thresholds" if taken else "those calls cannot show a gap"
        sentences.append(f"Almost every case gets one class from {joined(silent)}{some}, so {so}.")
    return " ".join(sentences)


def _largest(judged: Judged, shown: list[GroupResult], gaps: list[Row]) -> str:
    view = judged.view
    if within_noise(gap := gaps[0]):
        scope = f"Averaged over the {view.findings.noun}s, no" if view.findings and view.averages_findings else "No"
        names = " or ".join(METRICS[metric].name for metric in view.gaps.values())
        return f"{scope} gap in {names} is beyond chance, which does not show that there is none."
    metric, who = {**view.gaps, **GAPS_AT_ALL_THRESHOLDS}[gap.metric], f"{gap.arm} {words.under(gap.condition)}".strip()
    values = {
        one.group: one.estimates[metric]
        for one in shown
        if (one.condition, one.arm, one.attribute) == (gap.condition, gap.arm, gap.attribute)
        and one.group != UNKNOWN
        and metric in one.estimates
        and not isnan(one.estimates[metric].low)
    }
    ends = ""
    # Means over different findings cannot be set against each other.
    if values and not any(map(partial_means, values.values())):
        high, low = (extreme(values.values(), key=lambda row: row.value) for extreme in (max, min))
        lead = ". The groups' own means are" if view.is_mean else ":"
        ends = f"{lead} {high.value:.2f} for {high.group} against {low.value:.2f} for {low.group}"
    size = words.interval(gap.value, gap.low, gap.high, digits=2)
    where = f"in the {METRICS[metric].name} of {who} by {gap.attribute}"
    unsigned = ". It is a mean of gaps that may favour different groups" if view.is_mean else ""
    return f"The largest gap beyond chance is {size}, {where}{unsigned}{ends}."


def operating_points(judged: Judged, shown: list[GroupResult], *, with_thresholds: bool = True) -> str:
    if not judged.view.calls:
        return ""
    arms: dict[str, dict[str, None]] = {}
    for one in shown:
        arms.setdefault(judged.called_by(one.condition, one.arm, one.finding), {})[one.arm] = None
    if len(arms) == 1:
        sentences = [f"A case was called by {next(iter(arms))}."]
    else:
        sentences = [f"For {joined(list(own))}, a case was called by {point}." for point, own in arms.items()]
    fitted = [one for one in shown if not one.finding and "validation" in judged.called_by(one.condition, one.arm)]
    values: dict[str, list[float]] = {}
    for condition, arm in dict.fromkeys((one.condition, one.arm) for one in fitted):
        values.setdefault(arm, []).extend(judged.thresholds(condition, arm, ""))
    if each := [f"{value_range(own)} for {arm}" for arm, own in values.items() if own and with_thresholds]:
        sentences.append(f"The threshold was {joined(each)}.")
    return " ".join(sentences)


def value_range(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3g}" for value in ([min(values), max(values)] if values else [])))


def at_prevalence(judge: JudgeSettings) -> str:
    return f"Predictive values are at a prevalence of {100 * judge.prevalence:g}%." if judge.prevalence else ""


def reading(judged: Judged, shown: list[GroupResult], *, with_thresholds: bool = True) -> str:
    """What the figures count, and at which operating point."""
    needed = f"{MIN_SUBJECTS} {judged.counted}" + (" of each kind" if judged.view.calls else "")
    counts = f"Counts are the largest of any {judged.counted_by}." if judged.counted_by else ""
    called = operating_points(judged, shown, with_thresholds=with_thresholds)
    sentences = [judged.view.reading, counts, called, at_prevalence(judged.judge)]
    return " ".join(filter(None, [*sentences, f"Brackets hold 95% confidence intervals, which need {needed}."]))


def on_the_page(judged: Judged, finding: str = "") -> list[GroupResult]:
    shown = [one for one in results(judged, judged.table_arms, finding) if one.condition in judged.page_conditions]
    arms = list(dict.fromkeys(one.arm for one in shown))
    if shown and len(judged.view.shown) > 1:  # or else the arms stand side by side
        arms = arms[: max(2, ROWS * len(arms) // len(shown))]
    return [one for one in shown if one.arm in arms]


def main_metrics(judged: Judged) -> list[str]:
    """Without scores, a table still says that the AUC is undefined."""
    present = {row.metric for row in judged.estimates}
    return [metric for metric in judged.view.shown if metric in present]


def section(judged: Judged) -> Html:
    shown = on_the_page(judged)
    return join(
        [
            tag("h2", "Results by group" if any(one.attribute for one in shown) else "Results"),
            tag("p", tag("b", largest_gap(judged, shown)), " ", reading(judged, shown), css="scope"),
            by_group(judged, shown, main_metrics(judged), css="groups"),
        ]
    )


def by_group(judged: Judged, shown: list[GroupResult], metrics: Sequence[str], css: str = "figures") -> Html:
    def name(one: GroupResult) -> object:
        return one.title if one.attribute else join([tag("b", words.model(one.arm, one.condition)), ": all"])

    if len(judged.view.shown) == 1:  # the task has only one metric, which needs no heading
        return arms_side_by_side(judged, shown, metrics[0], "group", lambda one: one.title, css)
    return table(judged, shown, metrics, "model and group", name, css=css)


def table(
    judged: Judged,
    shown: list[GroupResult],
    metrics: Sequence[str],
    heading: str,
    name: Namer,
    further: Mapping[str, Sequence[str]] = MappingProxyType({}),
    css: str = "figures",
) -> Html:
    """A line for each result, with a column for each metric, the `further` columns and the counts."""
    with_positives = any(one.positives is not None for one in shown)
    header = [heading, *(METRICS[metric].name for metric in metrics), *further, *judged.counts(0, 0)]
    header += ["with the finding"] if with_positives else []
    lines, notes = [], Footnotes([])
    for place, one in enumerate(shown):
        line = [name(one), *(_noted(one.estimates.get(metric), notes) for metric in metrics)]
        line += [*(cells[place] for cells in further.values()), *judged.counts(one.subjects, one.cases).values()]
        lines.append(line + (["" if one.positives is None else f"{one.positives:,}"] if with_positives else []))
    return _framed(list(map(words.capitalised, header)), lines, notes, css)


def arms_side_by_side(
    judged: Judged, shown: list[GroupResult], metric: str, heading: str, name: Namer, css: str = "figures"
) -> Html:
    """One metric, with a column for each arm."""
    arms, lines, notes = list(dict.fromkeys(one.arm for one in shown)), [], Footnotes([])
    for (condition, title), own in grouped(shown, lambda one: (one.condition, name(one))).items():
        rows = {one.arm: one.estimates.get(metric) for one in own}
        counts = judged.counts(own[0].subjects, own[0].cases).values()
        figures = [_noted(rows.get(arm), notes, digits=3) for arm in arms]
        lines.append([f"{title} ({condition})" if condition else title, *figures, *counts])
    header = [words.capitalised(heading), *arms, *map(words.capitalised, judged.counts(0, 0))]
    return _framed(header, lines, notes, css)


def _framed(header: list[str], lines: Sequence[Sequence[object]], notes: Footnotes, css: str) -> Html:
    return join([tag("div", grid(header, lines, range(1, len(header)), css), css="tall"), notes.listed()])


def _noted(row: Row, notes: Footnotes, digits: int = 2) -> Html:
    """Means over different findings cannot be compared, so one that lacks some says which."""
    return join([figure(row, digits), notes.mark(partial_means(row))])


def partial_means(row: Row | None) -> list[Remark]:
    return [note for note in notes_of(row) if note.kind == PARTIAL] if row and not isnan(row.value) else []


def figure(row: Row, digits: int = 2) -> Html:
    if row is None or isnan(row.value):
        return tag("span", "undefined", css="muted")
    form = f"z.{3 if row.metric == 'net_benefit' else digits}f"  # it is at most the prevalence
    ends = "" if isnan(row.low) else f"({row.low:{form}} to {row.high:{form}})"
    return join([f"{row.value:{form}} ", tag("span", ends, css="interval")])
