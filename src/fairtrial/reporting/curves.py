"""ROC and calibration curves by group."""

from collections.abc import Iterable
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes

from fairtrial.evaluation.inputs.attributes import Attribute
from fairtrial.evaluation.inputs.predictions import Condition, ModelOutput, Split
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.evaluation.statistics.resampling import ECE_BINS, calibration_bins, confidence_and_outcome
from fairtrial.reporting.figures import PALETTE, new_axes, on_page, styled
from fairtrial.reporting.html import Html, by_condition, folded, fragment, join, nothing, panels, tag
from fairtrial.reporting.judged import Judged

_MAX_ATTRIBUTES = 6
_MAX_GROUPS = 6
_FPR = np.linspace(0, 1, 101)
_ROC, _CALIBRATION = ("1 - specificity", "Sensitivity"), ("Score", "Observed frequency")  # the axes' labels

Curve = tuple[np.ndarray, np.ndarray]


@styled()
def curves_section(judged: Judged) -> Html:
    """The curves of the headline arms. A legend gives each group's AUC."""
    rows = [row for row in judged.estimates if row.metric == "auc" and not np.isnan(row.value)]
    areas = {(row.condition, row.arm, row.attribute, row.group): row.value for row in rows}
    # Making axes takes longer than drawing in them, so all panels share these.
    axes = new_axes(3.1, 2.9, left=0.53)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    axes.plot((0, 1), (0, 1), color="#c5cbd3", linewidth=0.8)
    blocks = {}
    for condition in judged.predictions.conditions:
        runs = condition.test.runs
        arms = [arm for arm in judged.headline_arms if arm in runs]
        if scored := [arm for arm in arms if all(len(run.scores) for run in runs[arm].values())]:
            blocks[condition.name] = _condition(axes, condition, scored, areas)
    if not blocks:
        return nothing("There are no scores to draw curves from.")
    reading = (
        "An ROC curve shows the sensitivity that each threshold buys with its false alarms. A calibration curve shows "
        "how often cases with a score really have the finding. "
        f"Both are means over seeds, for up to {_MAX_GROUPS} of the largest groups with at least {MIN_SUBJECTS} "
        f"{judged.counted} (counted in brackets). A calibration bin needs {MIN_SUBJECTS} cases. "
        "With more than two classes, ROC is the one-against-rest mean and calibration is that of the top score."
    )
    return fragment(tag("p", reading, css="muted"), by_condition(blocks))


def _condition(
    axes: Axes, condition: Condition, arms: list[str], areas: dict[tuple[str, str, str, str], float]
) -> Html:
    split, blocks = condition.test, []
    under = f", under {condition.name}" if condition.name else ""
    for place, (attribute, groups) in enumerate(drawn_groups(split).items()):
        by, drawn = f" by {attribute}" if attribute else "", []
        names = {group: f"{_short(group)} ({len(np.unique(split.subjects[own])):,})" for group, own in groups.items()}
        for arm in arms:
            curves = {}
            for group, cases in groups.items():
                area = areas.get((condition.name, arm, attribute, group if attribute else ""))
                label = names[group] + ("" if area is None else f", AUC {area:.2f}")
                curves[label] = roc_curve(split.runs[arm].values(), split.labels, cases)
            drawn.append(_panel(axes, curves, _ROC, f"ROC of {arm}{by}{under}", marker=""))
        for arm in arms:
            runs = split.runs[arm].values()
            curves = {names[group]: calibration_curve(runs, split.labels, cases) for group, cases in groups.items()}
            drawn.append(_panel(axes, curves, _CALIBRATION, f"Calibration of {arm}{by}{under}", marker="o"))
        blocks.append(folded(f"By {attribute}" if by else "Overall", panels(drawn), shown=place == 0))
    return join(blocks)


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
    return name if len(name) <= 20 else f"{name[:12]}\u2026{name[-7:]}"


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


def _panel(axes: Axes, curves: dict[str, Curve], labels: tuple[str, str], caption: str, marker: str) -> Html:
    axes.set(xlabel=labels[0], ylabel=labels[1])
    lines = [
        axes.plot(*curve, color=colour, linestyle=dashes, marker=marker, markersize=3)[0]
        for curve, colour, dashes in zip(curves.values(), PALETTE, cycle(("-", "--", "-.")), strict=False)
    ]
    axes.legend(lines, list(curves), loc="best" if marker else "lower right")
    panel = on_page(axes, caption)
    for line in lines:
        line.remove()
    return panel
