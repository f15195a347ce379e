"""Sensitivity, specificity, PPV and AUC by group, with counts: the one table that a page leaves open."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairtrial.evaluation.inputs.attributes import UNKNOWN
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.results import notes_of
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
    estimates: dict[str, Any]  # by metric, a row of the estimates

    @property
    def title(self) -> str:
        return f"{self.attribute}: {self.group}" if self.attribute else "All"


def results(judged: Judged, arms: list[str]) -> Iterator[GroupResult]:
    """By condition and arm: all cases, then the attributes in the order of their largest gaps."""
    rows = _with_baselines_auc(judged)
    rows = rows[rows.arm.isin(arms)]
    gaps = _gaps(rows)
    order = {name: place for place, name in enumerate(dict.fromkeys(["", *gaps.attribute, *rows.attribute]))}
    contrasts = _contrasts(rows)
    rows = rows[rows.metric.isin(SHOWN)]
    for condition, own in rows.groupby("condition", sort=False):
        for arm in arms:
            ranked = own[own.arm == arm].sort_values("attribute", key=lambda names: names.map(order), kind="stable")
            for (attribute, group), part in ranked.groupby(["attribute", "group"], sort=False):
                if (attribute, group) not in contrasts:
                    counts = part.subjects.iloc[0], part.cases.iloc[0], judged.positives(condition, attribute, group)
                    estimates = {row.metric: row for row in part.itertuples()}
                    yield GroupResult(condition, arm, attribute, group, *counts, estimates)


def _with_baselines_auc(judged: Judged) -> pd.DataFrame:
    """The estimates. A post-hoc baseline moves only its arm's threshold, so it has that arm's AUC."""
    rows = judged.evaluation.estimates
    auc = rows[rows.metric == "auc"]
    shared = [auc[auc.arm == base].assign(arm=name) for name, (base, _) in judged.baselines.items()]
    return pd.concat([rows, *shared], ignore_index=True)


def _contrasts(rows: pd.DataFrame) -> set[tuple[str, str]]:
    """A group's own name may hold " - ", so a contrast is known by both its sides."""
    names = set(zip(rows.attribute, rows.group, strict=True))
    found = set()
    for attribute, group in names:
        parts = group.split(" - ")
        for cut in range(1, len(parts)):
            if {(attribute, " - ".join(parts[:cut])), (attribute, " - ".join(parts[cut:]))} <= names:
                found.add((attribute, group))
    return found


def within_noise(gap: Any) -> bool:
    return any(note.kind == Caution.WITHIN_NOISE for note in notes_of(gap))


def _gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Those that chance does not explain come first, each kind from the largest down."""
    gaps = rows[rows.metric.isin(GAP_NAMES) & rows.low.notna()]
    quiet = [within_noise(row) for row in gaps.itertuples()]
    return gaps.assign(quiet=pd.Series(quiet, gaps.index, bool)).sort_values(
        ["quiet", "value"], ascending=[True, False]
    )


def largest_gap(judged: Judged, shown: list[GroupResult]) -> str:
    rows = judged.evaluation.estimates
    keys = {(one.condition, one.arm) for one in shown}
    gaps = _gaps(rows[[key in keys for key in zip(rows.condition, rows.arm, strict=True)]])
    if gaps.empty:
        return ""
    gap = gaps.iloc[0]
    if gap.quiet:
        return "No gap in sensitivity or specificity is beyond chance, which does not show that there is none."
    metric, who = GAP_NAMES[gap.metric], " ".join(filter(None, [gap.arm, gap.condition and f"({gap.condition})"]))
    values = {
        one.group: one.estimates[metric].value
        for one in shown
        if (one.condition, one.arm, one.attribute) == (gap.condition, gap.arm, gap.attribute)
        and one.group != UNKNOWN
        and pd.notna(one.estimates[metric].low)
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
        f"{MIN_SUBJECTS} {judged.subjects} of each kind."
    )


def on_the_page(judged: Judged) -> list[GroupResult]:
    shown = list(results(judged, judged.table_arms))
    claimed = judged.evaluation.comparisons.query("claim != ''").condition.tolist()
    # Of the trial's own conditions, the first that is claimed; and every external cohort.
    first = next(iter([name for name in claimed if judged.test_cases(name)]), shown[0].condition)
    external = {one.condition for one in shown if judged.predictions and not judged.test_cases(one.condition)}
    shown = [one for one in shown if one.condition in (first, *external)]
    arms = list(dict.fromkeys(one.arm for one in shown))
    arms = arms[: max(2, ROWS * len(arms) // len(shown))]
    return [one for one in shown if one.arm in arms]


def section(judged: Judged) -> Html:
    shown = on_the_page(judged)
    binary = len(judged.classes) == 2 and judged.predictions is not None
    header = ["Model and group", *(words.capitalised(METRICS[metric].name) for metric in SHOWN)]
    header += [words.capitalised(judged.subjects), "Images", *(["With the finding"] if binary else [])]
    lines = []
    for one in shown:
        name = one.title if one.attribute else join([tag("b", f"{one.arm} {one.condition}".strip()), ": all"])
        counts = [one.subjects, one.cases, *([one.positives] if binary else [])]
        figures = [_figure(one.estimates.get(metric)) for metric in SHOWN]
        lines.append([name, *figures, *("" if count is None else f"{count:,}" for count in counts)])
    return join(
        [
            tag("h2", "Results by group" if any(one.attribute for one in shown) else "Results"),
            tag("p", tag("b", largest_gap(judged, shown)), " ", reading(judged, shown), css="scope"),
            tag("div", grid(header, lines, range(1, len(header)), "groups"), css="tall"),
        ]
    )


def _figure(row: Any) -> Html:
    if row is None or pd.isna(row.value):
        return tag("span", "undefined", css="muted")
    ends = "" if pd.isna(row.low) else f"({row.low:.2f} to {row.high:.2f})"
    return join([f"{row.value:.2f} ", tag("span", ends, css="interval")])
