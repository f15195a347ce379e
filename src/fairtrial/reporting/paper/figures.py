"""A manuscript's figures of intervals, each as wide as a page. Sizes are in inches."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row, grouped
from fairtrial.reporting import groups, words
from fairtrial.reporting.effects import effect_of, is_contrast
from fairtrial.reporting.figures import arm_colours, text_width
from fairtrial.reporting.finding_map import COLOURS, FindingMap
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper.tables import GAINS, outcome_in_brief
from fairtrial.reporting.units import PLURALS

WIDTH = 6.5
MOST_ROWS, MOST_COMPARISONS = 40, 24
MARKERS = "osD^"
OUTCOME_COLOURS = {"holds": "#0064a0", "ruled_out": "#b84d00", "open": "#56606e"}
_LINE = 0.14  # the height of a line of text
_FAINT = "#d9dee5"


class Plate(NamedTuple):
    figure: Figure
    caption: str


def wrapped(text: str, characters: int) -> str:
    return "\n".join(textwrap.wrap(text, characters, break_on_hyphens=False))


def forest(judged: Judged) -> Plate:
    """The claimed comparisons against their margins. Gains share a panel, and so do the values of one metric."""
    places = {claim.row.claim: place for place, claim in enumerate(judged.claims, 1)}
    shown = judged.claimed[:MOST_COMPARISONS]

    def label(row: Row) -> str:
        return wrapped(f"{places[row.claim]}. {words.compared(row)}", 42)

    def result(row: Row) -> str:
        effect = effect_of(row)
        number = f"{effect.number}{effect.interval.replace('95% interval ', '')}"
        return f"{wrapped(number, 30)}\n{wrapped(words.capitalised(outcome_in_brief(row)), 30)}"

    panels = grouped(shown, _axis_label)
    step = _LINE * max(text.count("\n") + 1 for row in shown for text in (label(row), result(row))) + 0.1
    height = sum(step * len(rows) + 0.6 for rows in panels.values())
    figure, top = Figure(figsize=(WIDTH, height)), height - 0.05
    for name, rows in panels.items():
        top -= step * len(rows)
        axes = figure.add_axes((2.6 / WIDTH, top / height, 2 / WIDTH, step * len(rows) / height))
        _draw_effects(axes, rows)
        axes.set_xlabel(name, fontsize=8)
        for place, row in enumerate(rows):
            beside: dict[str, Any] = {"va": "center", "transform": axes.get_yaxis_transform()}
            axes.text(-1.27, place, label(row), **beside)
            axes.text(1.05, place, result(row), color=OUTCOME_COLOURS[row.outcome], **beside)
        top -= 0.6
    first = f"The first {len(shown)} claimed" if len(shown) < len(judged.claimed) else "The claimed"
    return Plate(figure, f"{first} comparisons with their confidence intervals, and the margins in grey. {GAINS}")


def _axis_label(row: Row) -> str:
    effect, metric = effect_of(row), METRICS[row.metric].name
    if row.control:
        return "Gain over the control (right is better)" if effect.name == "gain" else "Difference from the control"
    return f"{words.capitalised(metric)}, first group minus second" if is_contrast(row) else words.capitalised(metric)


def _draw_effects(axes: Axes, rows: Sequence[Row]) -> None:
    effects, places = [effect_of(row) for row in rows], np.arange(len(rows))
    colours = [OUTCOME_COLOURS[row.outcome] for row in rows]
    centres, bands = np.array([(effect.centre, effect.band) for effect in effects]).T
    axes.hlines(places, centres - bands, centres + bands, color=_FAINT, linewidth=14)
    axes.vlines(centres, places - 0.5, places + 0.5, color="black", linewidth=0.8)
    axes.hlines(places, [effect.low for effect in effects], [effect.high for effect in effects], color=colours)
    axes.scatter([effect.value for effect in effects], places, s=20, color=colours, zorder=2)
    axes.set(yticks=[], ylim=(len(rows) - 0.5, -0.5))
    axes.spines["left"].set_visible(False)
    axes.locator_params("x", nbins=4)


def group_plot(judged: Judged) -> Plate:
    """A forest plot of the subgroups: a row for each, a panel for each metric, and a mark for each arm."""
    arms, condition = judged.table_arms, judged.page_conditions[0]
    shown = [one for one in groups.results(judged, arms) if one.condition == condition]
    sizes = {one.title: one.cases for one in shown}
    titles, metrics = list(sizes)[:MOST_ROWS], [name for name in groups.main_metrics(judged) if name != "ppv"][:3]
    partial = {one.title for one in shown if any(groups.partial_means(one.estimates.get(name)) for name in metrics)}
    labels = [wrapped(f"{title}{'*' if title in partial else ''} (n = {sizes[title]:,})", 36) for title in titles]
    step = max(0.08 * len(arms) + 0.12, _LINE * max(label.count("\n") + 1 for label in labels) + 0.04)
    figure, panels = _panels(labels, len(metrics), step, top=0.2 + _LINE * 1.3 * np.ceil(len(arms) / 2))
    colours = arm_colours(judged.arms_and_baselines)
    for axes, metric in zip(panels, metrics, strict=True):
        for place in range(1, len(titles), 2):
            axes.axhspan(place - 0.5, place + 0.5, color="#f3f5f7", linewidth=0, zorder=0)
        for number, arm in enumerate(arms):
            own = [one for one in shown if one.arm == arm and one.title in titles and metric in one.estimates]
            places = [titles.index(one.title) + 0.7 * (number + 0.5) / len(arms) - 0.35 for one in own]
            rows = [one.estimates[metric] for one in own]
            axes.hlines(places, [row.low for row in rows], [row.high for row in rows], color=colours[arm], linewidth=1)
            axes.scatter(
                [row.value for row in rows], places, s=12, marker=MARKERS[number], color=colours[arm], zorder=2
            )
            for row in (row for row in rows if not row.attribute):
                axes.axvline(row.value, color=colours[arm], linestyle=":", linewidth=0.7)
        axes.set_xlabel(words.capitalised(METRICS[metric].name))
        axes.locator_params("x", nbins=3 if metrics[1:] else 6)
    marks = [
        Line2D([], [], color=colours[arm], marker=marker, markersize=4)
        for arm, marker in zip(arms, MARKERS, strict=False)
    ]
    figure.legend(marks, [wrapped(arm, 50) for arm in arms], loc="upper center", ncols=2)
    caption = f"Performance by group {words.under(condition)}".strip()
    counted = f"n counts {PLURALS[judged.scored]}"
    caption += f", with 95% confidence intervals. A dotted line is the figure for all cases, and {counted}."
    if partial:
        caption += " A star marks a mean over fewer findings, which cannot be compared with the others."
    return Plate(figure, caption)


def map_plot(judged: Judged, one: FindingMap) -> Plate:
    """The page's picture of findings by groups."""
    headers = [
        "\n".join(wrapped(text, 18) for text in (name, first, f"minus {second}")) for name, first, second in one.columns
    ]
    width = max(max(text_width(headers) + 0.1, 0.7) * len(headers) + text_width(one.findings) + 0.5, WIDTH)
    bottom = 0.25 + _LINE * max(header.count("\n") + 1 for header in headers)
    figure, [axes] = _panels(one.findings, 1, 0.24, width=width, bottom=bottom)
    for (finding, column), cell in one.cells.items():
        x, y = one.columns.index(column), one.findings.index(finding)
        axes.add_patch(Rectangle((x - 0.49, y - 0.47), 0.98, 0.94, facecolor=cell.colour, alpha=one.strength(cell)))
        axes.text(x, y, cell.text, ha="center", va="center", weight="bold" if cell.beyond_chance else "normal")
    axes.set_xticks(range(len(headers)), headers)
    axes.set_xlim(-0.5, len(headers) - 0.5)
    measure = f"Contrasts between groups in the {METRICS[judged.view.mapped].name} of {one.arm}"
    return Plate(figure, f"{measure}. {COLOURS} A dot marks those that are beyond chance after Holm's correction.")


def _panels(
    labels: Sequence[str], count: int, row_height: float, width: float = WIDTH, bottom: float = 0.5, top: float = 0.1
) -> tuple[Figure, list[Axes]]:
    """Side by side, with the labels from the top down at their left."""
    left, height = min(text_width(labels) + 0.25, width / 2), bottom + top + row_height * len(labels)
    margins = {"left": left / width, "right": 1 - 0.2 / width, "bottom": bottom / height, "top": 1 - top / height}
    figure = Figure(figsize=(width, height))
    panels = list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins | {"wspace": 0.22})[0])
    for axes in panels:
        axes.set(yticks=[], ylim=(len(labels) - 0.5, -0.5))
    panels[0].set_yticks(range(len(labels)), labels)
    return figure, panels
