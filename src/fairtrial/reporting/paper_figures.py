"""The figures that only a manuscript gets. Each has a labelled row for each result."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fairtrial.evaluation.metrics import METRICS
from fairtrial.reporting import groups, words
from fairtrial.reporting.effects import effect_of
from fairtrial.reporting.figures import arm_colours, text_width
from fairtrial.reporting.finding_map import COLOURS, MARK, FindingMap
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper_tables import outcome_in_brief

MOST_ROWS = 60
OUTCOME_COLOURS = {"holds": "#0064a0", "ruled_out": "#b84d00", "open": "#56606e"}


def forest(trial: Judged) -> Figure:
    """The claimed comparisons against their margins, each in the colour of its outcome."""
    rows, labels = trial.claimed[:MOST_ROWS], []
    effects = [effect_of(row) for row in rows]
    for row, effect in zip(rows, effects, strict=True):
        pair = f"{row.arm} against {row.control or 'its target'} {row.condition}".strip()
        result = f"{effect.name} {effect.number}{effect.interval}: {outcome_in_brief(row)}"
        labels.append(f"{pair}\n{words.quantity(row)}\n{result}")
    figure, [axes] = _panels(labels, 1, width=4.5, row_height=0.56)
    places, colours = np.arange(len(rows)), [OUTCOME_COLOURS[row.outcome] for row in rows]
    centres, bands = np.array([(effect.centre, effect.band) for effect in effects]).T
    axes.hlines(places, centres - bands, centres + bands, color="#d9dee5", linewidth=14)
    axes.vlines(centres, places - 0.5, places + 0.5, color="black", linewidth=0.8)
    axes.hlines(places, [effect.low for effect in effects], [effect.high for effect in effects], color=colours)
    axes.scatter([effect.value for effect in effects], places, color=colours, zorder=2)
    names = " or ".join(dict.fromkeys(effect.name for effect in effects))
    axes.set_xlabel(f"{words.capitalised(names)}, with its interval; grey is the margin")
    return figure


def group_plot(trial: Judged) -> Figure:
    """The page's table by group, as a panel for each metric."""
    shown, of_arms = groups.on_the_page(trial)[:MOST_ROWS], arm_colours(trial.arms_and_baselines)
    labels = [f"{one.arm} {one.condition}".strip() + f", {one.title} ({one.subjects:,})" for one in shown]
    metrics = groups.main_metrics(trial)
    figure, panels = _panels(labels, len(metrics), width=1.6 if metrics[1:] else 3.2, row_height=0.22)
    for axes, metric in zip(panels, metrics, strict=True):
        drawn = [(place, one) for place, one in enumerate(shown) if metric in one.estimates]
        places, colours = [place for place, _ in drawn], [of_arms[one.arm] for _, one in drawn]
        rows = [one.estimates[metric] for _, one in drawn]
        axes.hlines(places, 0, 1, color="#e3e7ec", linewidth=0.5, transform=axes.get_yaxis_transform())
        axes.hlines(places, [row.low for row in rows], [row.high for row in rows], color=colours)
        axes.scatter([row.value for row in rows], places, s=16, color=colours, zorder=2)
        axes.set_xlabel(words.capitalised(METRICS[metric].name))
        if (METRICS[metric].least, METRICS[metric].largest) == (0, 1):
            axes.set(xlim=(-0.03, 1.03), xticks=(0, 0.5, 1))
    return figure


def map_plot(trial: Judged, one: FindingMap) -> Figure:
    """The page's picture of findings by groups."""
    headers = [f"{attribute}\n{first}\nminus {second}" for attribute, first, second in one.columns]
    width = max(max(text_width(headers) + 0.1, 0.7) * len(headers), 4)
    figure, [axes] = _panels(one.findings, 1, width, row_height=0.24, bottom=1.05)
    for (finding, column), cell in one.cells.items():
        x, y = one.columns.index(column), one.findings.index(finding)
        axes.add_patch(Rectangle((x - 0.49, y - 0.47), 0.98, 0.94, facecolor=cell.colour, alpha=one.strength(cell)))
        axes.text(x, y, cell.text, ha="center", va="center", weight="bold" if cell.beyond_chance else "normal")
    axes.set_xticks(range(len(headers)), headers)
    axes.set_xlim(-0.5, len(headers) - 0.5)
    measure = f"{one.arm}: contrasts in the {METRICS[trial.view.mapped].name}"
    marks = f"{COLOURS}\n{MARK} Beyond chance after Holm's correction"
    axes.set_xlabel(f"{measure}\n{marks}", fontsize=8)
    return figure


def _panels(
    labels: Sequence[str], count: int, width: float, row_height: float, bottom: float = 0.5
) -> tuple[Figure, list[Axes]]:
    """Side by side, with the labels from the top down at their left. Sizes are in inches."""
    left, between = text_width(labels) + 0.25, 0.25
    size = left + count * (width + between), bottom + 0.1 + row_height * len(labels)
    margins = {
        "left": left / size[0],
        "right": 1 - between / size[0],
        "bottom": bottom / size[1],
        "top": 1 - 0.1 / size[1],
    }
    figure = Figure(figsize=size)
    panels = list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins | {"wspace": between / width})[0])
    for axes in panels:
        axes.set(yticks=[], ylim=(len(labels) - 0.5, -0.5))
    panels[0].set_yticks(range(len(labels)), labels)
    return figure, panels
