"""ROC, calibration and decision curves: of the arms together, by group, and by finding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fairtrial.evaluation.inputs.attributes import Attribute
from fairtrial.evaluation.inputs.predictions import Condition, ModelOutput, Split
from fairtrial.evaluation.rows import grouped
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.evaluation.statistics.resampling import ECE_BINS, calibration_bins, confidence_and_outcome
from fairtrial.reporting.figures import PALETTE, new_axes, on_page, styled
from fairtrial.reporting.html import Html, by_condition, folded, fragment, join, nothing, panels, tag
from fairtrial.reporting.judged import Judged

_MAX_ATTRIBUTES = 6
_MAX_CONDITIONS = 3
_MAX_GROUPS = 6
_MAX_FINDINGS = 2  # with more, a finding is a line, and is not drawn by group
_LINES = 5  # of findings in one panel
_FPR = np.linspace(0, 1, 101)
RISKS = np.r_[np.arange(1, 10) / 1000, np.arange(1, 100) / 100]  # finer where rare findings are decided
_GREY = "#8a939f"

Curve = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Line:
    """Some cases under one arm, which give a curve in each panel."""

    name: str
    split: Split
    arm: str
    cases: np.ndarray
    area: float | None

    @property
    def runs(self) -> list[ModelOutput]:
        return list(self.split.runs[self.arm].values())


Areas = Mapping[tuple[str, ...], float]  # by condition, finding, arm, attribute and group


@styled()
def curves_section(judged: Judged) -> Html:
    """The curves of the headline arms. A legend gives each line's AUC."""
    rows = [row for own in judged.by_finding.values() for row in own if row.metric == "auc" and not np.isnan(row.value)]
    areas: Areas = {(row.condition, row.finding, row.arm, row.attribute, row.group): row.value for row in rows}
    drawer = _Drawer(judged.headline_arms, areas, has_risks=judged.has_risks)
    claimed = {*judged.page_conditions, *(row.condition for row in judged.claimed)}
    conditions = list(dict.fromkeys(one.name for one in judged.predictions.conditions))
    drawn = (
        conditions
        if len(conditions) <= _MAX_CONDITIONS
        else [name for name in conditions if name in claimed][:_MAX_CONDITIONS]
    )
    drawable = [one for one in judged.predictions.conditions if one.name in drawn and judged.view.calls]
    drawable = [one for one in drawable if scored_arms(judged.headline_arms, one.test)]
    blocks = {name: drawer.condition(own) for name, own in grouped(drawable, lambda one: one.name).items()}
    if not blocks:
        return nothing("There are no scores to draw curves from.")
    reading = ["An ROC curve shows the sensitivity that each threshold buys with its false alarms."]
    if judged.has_risks:
        reading.append(
            "A calibration curve shows how often cases with a score really have the finding, in bins of at least "
            f"{MIN_SUBJECTS} cases."
        )
    if judged.has_risks and any(len(one.test.classes) == 2 for one in drawable):
        reading.append(
            "A decision curve shows the net benefit of acting on every case whose score reaches a risk, at the "
            "prevalence of the test cases. A model helps where it lies above both treating none and treating all, "
            "which is dotted."
        )
    reading.append(
        f"Curves are means over seeds, for up to {_MAX_GROUPS} of the largest groups with at least {MIN_SUBJECTS} "
        f"{judged.counted} (counted in brackets)."
    )
    if len(drawn) < len(conditions):
        reading.append(f"They are drawn for {len(drawn)} of the {len(conditions)} conditions.")
    if any(len(one.test.classes) > 2 for one in drawable):
        reading.append("Over several classes, ROC is the one-against-rest mean and calibration is the top score's.")
    return fragment(tag("p", " ".join(reading), css="muted"), tag("div", by_condition(blocks), css="curves"))


class _Drawer:
    """Making axes takes longer than drawing in them, so all panels of a kind share theirs."""

    def __init__(self, arms: list[str], areas: Areas, *, has_risks: bool) -> None:
        self.arms, self.areas, self.has_risks = arms, areas, has_risks
        self.square, self.benefit = new_axes(3.1, 2.9, left=0.53), new_axes(3.1, 2.9, left=0.62)
        self.square.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        self.square.plot((0, 1), (0, 1), color="#c5cbd3", linewidth=0.8)
        self.benefit.set(xlabel="Risk threshold", ylabel="Net benefit")
        self.benefit.locator_params(nbins=4)
        self.treat_none = self.benefit.axhline(0, color=_GREY, linewidth=0.8)

    def condition(self, parts: list[Condition]) -> Html:
        findings = [one for one in parts if one.finding]
        many = len(findings) > _MAX_FINDINGS
        blocks = [block for one in parts if not (many and one.finding) for block in self._by_group(one)]
        blocks += self._by_finding(findings) if many else []
        return join(folded(title, panels(drawn), shown=place == 0) for place, (title, drawn) in enumerate(blocks))

    def _line(self, name: str, condition: Condition, arm: str, cases: np.ndarray | None = None, *group: str) -> Line:
        area = self.areas.get((condition.name, condition.finding, arm, *(group or ("", ""))))
        return Line(name, condition.test, arm, np.arange(len(condition.test.labels)) if cases is None else cases, area)

    def _by_group(self, condition: Condition) -> list[tuple[str, list[Html]]]:
        split, arms = condition.test, scored_arms(self.arms, condition.test)
        of = f"{condition.finding}: " if condition.finding else ""
        where = (f", for {condition.finding}" if of else "") + (f", under {condition.name}" if condition.name else "")
        overall = [self._line(_short(arm), condition, arm) for arm in arms]
        blocks = [(f"{of}Overall", self._panels(overall, f"{'the arms' if arms[1:] else arms[0]}{where}"))]
        for attribute, groups in (pair for pair in drawn_groups(split).items() if pair[0]):
            names = {name: f"{_short(name)} ({len(np.unique(split.subjects[own])):,})" for name, own in groups.items()}
            drawn = []
            for arm in arms:
                lines = [self._line(names[name], condition, arm, own, attribute, name) for name, own in groups.items()]
                drawn += self._panels(lines, f"{arm} by {attribute}{where}")
            blocks.append((f"{of}By {attribute}", drawn))
        return blocks

    def _by_finding(self, findings: list[Condition]) -> list[tuple[str, list[Html]]]:
        # Findings of like prevalence share a panel, as a decision curve's height is the prevalence.
        findings = sorted(findings, key=lambda one: -one.test.labels.mean())
        under, blocks = f", under {findings[0].name}" if findings[0].name else "", []
        for arm in scored_arms(self.arms, findings[0].test):
            drawn = []
            for start in range(0, len(findings), _LINES):
                lines = [self._line(_short(one.finding), one, arm) for one in findings[start : start + _LINES]]
                drawn += self._panels(lines, f"{arm} for {', '.join(line.name for line in lines)}{under}")
            blocks.append((f"Each finding or cut: {arm}", drawn))
        return blocks

    def _panels(self, lines: list[Line], of: str) -> list[Html]:
        rocs = {
            line.name + ("" if line.area is None else f", AUC {line.area:.2f}"): roc_curve(
                line.runs, line.split.labels, line.cases
            )
            for line in lines
        }
        self.square.set(xlabel="1 - specificity", ylabel="Sensitivity")
        drawn = [_panel(self.square, rocs, f"ROC of {of}", "lower right")]
        if not self.has_risks:
            return drawn
        calibrations = {line.name: calibration_curve(line.runs, line.split.labels, line.cases) for line in lines}
        self.square.set(xlabel="Score", ylabel="Observed frequency")
        drawn.append(_panel(self.square, calibrations, f"Calibration of {of}", "best", marker="o"))
        return [*drawn, self._decision(lines, of)] if len(lines[0].split.classes) == 2 else drawn

    def _decision(self, lines: list[Line], of: str) -> Html:
        axes = self.benefit
        curves = {line.name: decision_curve(line.runs, line.split.labels, line.cases) for line in lines}
        prevalences = [float(line.split.labels[line.cases].mean()) for line in lines]
        shared = len(set(prevalences)) == 1
        dotted = [
            axes.plot(RISKS, treat_all(prevalence), color=_GREY if shared else colour, linestyle=":", linewidth=1)[0]
            for prevalence, colour in zip(prevalences[: 1 if shared else None], PALETTE, strict=False)
        ]
        frame_decisions(axes, curves.values(), max(prevalences))
        others = {"Treat all": Line2D([], [], color=_GREY, linestyle=":", linewidth=1), "Treat none": self.treat_none}
        panel = _panel(axes, curves, f"Decision curve of {of}", "upper right", others=others)
        for line in dotted:
            line.remove()
        return panel


def scored_arms(arms: Iterable[str], split: Split) -> list[str]:
    """Those that have a score for each class. One score for several grades gives curves only for its cuts."""
    needed = len(split.classes) if len(split.classes) > 2 else 1
    present = [arm for arm in arms if arm in split.runs]
    return [arm for arm in present if all(len(run.scores) >= needed for run in split.runs[arm].values())]


def frame_decisions(axes: Axes, curves: Iterable[Curve], prevalence: float) -> None:
    """For a rare finding, all that matters happens at low risks."""
    top = max(prevalence, 0.001)
    useful = max((risks[benefit > 0.02 * top].max(initial=0) for risks, benefit in curves), default=0)
    axes.set(xlim=(0, min(max(1.3 * useful, 2 * top, 0.1), 1)), ylim=(-0.2 * top, 1.25 * top))


def drawn_groups(split: Split) -> dict[str, dict[str, np.ndarray]]:
    """By attribute, the cases of each group that is large enough to draw; or else all cases as one group."""
    single = [(name, attribute) for name, attribute in split.attributes.items() if " x " not in name]
    found = {name: _members(split, attribute) for name, attribute in single[:_MAX_ATTRIBUTES]}
    drawn = {name: groups for name, groups in found.items() if groups}
    return drawn or {"": {"all": np.arange(len(split.labels))}}


def _members(split: Split, attribute: Attribute) -> dict[str, np.ndarray]:
    cases = [np.flatnonzero(attribute.codes == code) for code in range(len(attribute.groups) - 1)]
    sizes = np.array([len(np.unique(split.subjects[members])) for members in cases])
    drawn = sorted(code for code in np.argsort(-sizes, kind="stable")[:_MAX_GROUPS] if sizes[code] >= MIN_SUBJECTS)
    return {attribute.groups[code]: cases[code] for code in drawn}


def _short(name: str) -> str:
    return name if len(name) <= 30 else f"{name[:17]}\u2026{name[-12:]}"


def roc_curve(runs: Iterable[ModelOutput], labels: np.ndarray, cases: np.ndarray) -> Curve:
    """The true positive rate at fixed false positive rates, averaged over runs, folds and classes."""
    curves = []
    for run in runs:
        # Scores are ranked within a fold.
        models = [cases] if run.folds is None else [cases[run.folds[cases] == fold] for fold in np.unique(run.folds)]
        for own, (target, all_scores) in product(models, enumerate(run.scores, start=int(len(run.scores) == 1))):
            positive, scores = labels[own] == target, all_scores[own]
            if positive.any() and not positive.all():
                level = np.unique(-scores, return_inverse=True)[1]
                tp, fp = (np.r_[0, np.bincount(level, side).cumsum()] for side in (positive, ~positive))
                curves.append(np.interp(_FPR, fp / fp[-1], tp / tp[-1]))
    return (np.r_[0, _FPR], np.r_[0, np.mean(curves, axis=0)]) if curves else (np.empty(0), np.empty(0))


def calibration_curve(runs: Iterable[ModelOutput], labels: np.ndarray, cases: np.ndarray) -> Curve:
    """The mean score and the observed frequency in each bin that has enough cases."""
    sums = []
    for run in runs:
        confidence, outcome = (values[cases] for values in confidence_and_outcome(run, labels))
        bins = calibration_bins(confidence)
        sums.append([np.bincount(bins, weights, ECE_BINS) for weights in (None, confidence, outcome)])
    count, confidence, outcome = np.mean(sums, axis=0)
    enough = count >= MIN_SUBJECTS
    return confidence[enough] / count[enough], outcome[enough] / count[enough]


def decision_curve(runs: Iterable[ModelOutput], labels: np.ndarray, cases: np.ndarray) -> Curve:
    """The net benefit of calling every case whose score reaches each of `RISKS`, as a mean over the runs."""
    positive, benefits = labels[cases] == 1, []
    for run in runs:
        scores = run.scores[0][cases]
        hits, alarms = (side.sum() - np.searchsorted(np.sort(scores[side]), RISKS) for side in (positive, ~positive))
        benefits.append((hits - alarms * RISKS / (1 - RISKS)) / len(cases))
    return RISKS, np.mean(benefits, axis=0)


def treat_all(prevalence: float) -> np.ndarray:
    return prevalence - (1 - prevalence) * RISKS / (1 - RISKS)


def _panel(
    axes: Axes,
    curves: dict[str, Curve],
    caption: str,
    legend: Any,
    marker: str = "",
    others: Mapping[str, Line2D] | None = None,
) -> Html:
    """`legend` is its place, and `others` are further entries of it."""
    lines = [
        axes.plot(*curve, color=colour, linestyle=dashes, marker=marker, markersize=3)[0]
        for curve, colour, dashes in zip(curves.values(), PALETTE, cycle(("-", "--", "-.")), strict=False)
    ]
    axes.legend([*lines, *(others or {}).values()], [*curves, *(others or {})], loc=legend)
    panel = on_page(axes, caption)
    for line in lines:
        line.remove()
    return panel
