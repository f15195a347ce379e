"""The arms together in one ROC, one calibration and one decision curve."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairtrial.evaluation.inputs.predictions import Condition
from fairtrial.evaluation.statistics.quantities import MIN_SUBJECTS
from fairtrial.reporting import curves, words
from fairtrial.reporting.figures import arm_colours
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper.figures import WIDTH, Plate, wrapped

MOST_FINDINGS = 3
DASHES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)))
_SIDE, _GAP, _GREY = 1.55, 0.58, "#8a939f"  # in inches


def curve_plot(judged: Judged) -> Plate | None:
    """A row for the whole task and each cut; of findings, for those that are claimed and then the commonest."""
    condition, claimed = judged.page_conditions[0], {row.finding for row in judged.claimed}
    parts = [one for one in judged.predictions.conditions if one.name == condition and judged.view.calls]
    parts = [one for one in parts if curves.scored_arms(judged.headline_arms, one.test)]
    parts.sort(key=lambda one: (bool(one.finding), one.finding not in claimed, -one.test.labels.mean()))
    if not (shown := parts[:MOST_FINDINGS]):
        return None
    step = _SIDE + 0.75 + 0.17 * len(judged.headline_arms)
    figure = Figure(figsize=(WIDTH, step * len(shown)))
    for place, part in enumerate(shown):
        _draw_row(judged, figure, part, bottom=step * (len(shown) - place) - _SIDE - 0.22)
    kinds = "ROC curves"
    if judged.has_risks:
        binary = any(len(one.test.classes) == 2 for one in shown)
        kinds = "ROC, calibration and decision curves" if binary else "ROC and calibration curves"
    sentences = [f"{kinds} {words.under(condition)}".strip()]
    if len(shown) < len(parts):
        sentences[0] += f", for {len(shown)} of the {len(parts)} findings or cuts"
    if judged.has_risks:
        sentences.append(f"Calibration is drawn in bins of at least {MIN_SUBJECTS} cases")
    if "decision" in kinds:
        sentences.append("A model helps where its net benefit lies above that of treating all (dotted) and none (grey)")
    if any(len(one.test.classes) > 2 for one in shown):
        sentences.append("Over several classes, ROC is the one-against-rest mean and calibration is the top score's")
    return Plate(figure, " ".join(f"{sentence}." for sentence in sentences))


def _draw_row(judged: Judged, figure: Figure, part: Condition, bottom: float) -> None:
    test, height, colours = part.test, figure.get_figheight(), arm_colours(judged.arms)
    arms, cases = curves.scored_arms(judged.headline_arms, test), np.arange(len(test.labels))
    kinds = [("1 - specificity", "Sensitivity", curves.roc_curve)]
    if judged.has_risks:
        kinds.append(("Predicted risk", "Observed frequency", curves.calibration_curve))
    if judged.has_risks and len(test.classes) == 2:
        kinds.append(("Risk threshold", "Net benefit", curves.decision_curve))
    for column, (across, up, curve) in enumerate(kinds):
        axes = figure.add_axes(
            ((0.52 + column * (_SIDE + _GAP)) / WIDTH, bottom / height, _SIDE / WIDTH, _SIDE / height)
        )
        drawn = {arm: curve(test.runs[arm].values(), test.labels, cases) for arm in arms}
        _frame(axes, list(drawn.values()), float(test.labels.mean()) if curve is curves.decision_curve else None)
        axes.set(xlabel=across, ylabel=up)
        marker = "o" if curve is curves.calibration_curve else ""
        lines = [
            axes.plot(*points, color=colours[arm], linestyle=dashes, linewidth=1.2, marker=marker, markersize=2.5)[0]
            for (arm, points), dashes in zip(drawn.items(), DASHES, strict=False)
        ]
        if not column:
            axes.set_title(part.finding, loc="left", fontsize=9, weight="bold")
            labels = [wrapped(f"{arm}: AUC {_area(judged, part, arm)}", 110) for arm in arms]
            axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(-0.05, -0.27))


def _frame(axes: Axes, drawn: list[curves.Curve], prevalence: float | None) -> None:
    """Of a decision curve, if there is a `prevalence`."""
    if prevalence is None:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
        axes.plot((0, 1), (0, 1), color="#c5cbd3", linewidth=0.8)
        return
    axes.axhline(0, color=_GREY, linewidth=0.8)
    axes.plot(curves.RISKS, curves.treat_all(prevalence), color=_GREY, linestyle=":", linewidth=1)
    curves.frame_decisions(axes, drawn, prevalence)
    axes.locator_params(nbins=4)


def _area(judged: Judged, part: Condition, arm: str) -> str:
    wanted = part.name, arm, "auc", ""
    row = next(
        row for row in judged.by_finding[part.finding] if (row.condition, row.arm, row.metric, row.attribute) == wanted
    )
    return words.interval(row.value, row.low, row.high)
