"""The two figures that only a manuscript gets. Each has a labelled row for each result."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairtrial.evaluation.metrics import METRICS
from fairtrial.reporting import groups, words
from fairtrial.reporting.figures import arm_colours, text_width
from fairtrial.reporting.judged import Judged

MOST_ROWS = 60
OUTCOME_COLOURS = {"holds": "#0064a0", "ruled_out": "#b84d00", "open": "#56606e"}


def forest(trial: Judged) -> Figure:
    """The claimed comparisons' gains against their margins, each in the colour of its outcome."""
    rows, labels = trial.claimed[:MOST_ROWS], []
    for row in rows:
        pair = f"{row.arm} against {row.control or 'its target'} {row.condition}".strip()
        labels.append(f"{pair}\n{words.quantity(row)}: {row.outcome.replace('_', ' ')}")
    figure, [axes] = _panels(labels, 1, width=4.5, row_height=0.42)
    places, colours = range(len(rows)), [OUTCOME_COLOURS[row.outcome] for row in rows]
    axes.hlines(places, [-row.margin for row in rows], [row.margin for row in rows], color="#d9dee5", linewidth=14)
    axes.hlines(places, [row.gain_low for row in rows], [row.gain_high for row in rows], color=colours)
    axes.scatter([row.gain for row in rows], places, color=colours, zorder=2)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel("Gain with its 95% interval; grey is the margin")
    return figure


def group_plot(trial: Judged) -> Figure:
    """The page's table by group, as a panel for each metric."""
    shown, of_arms = groups.on_the_page(trial)[:MOST_ROWS], arm_colours(trial.arms_and_baselines)
    labels = [f"{one.arm} {one.condition}".strip() + f", {one.title} ({one.subjects:,})" for one in shown]
    figure, panels = _panels(labels, len(groups.SHOWN), width=1.6, row_height=0.22)
    places, colours = range(len(shown)), [of_arms[one.arm] for one in shown]
    for axes, metric in zip(panels, groups.SHOWN, strict=True):
        rows = [one.estimates[metric] for one in shown]
        axes.hlines(places, 0, 1, color="#e3e7ec", linewidth=0.5)
        axes.hlines(places, [row.low for row in rows], [row.high for row in rows], color=colours)
        axes.scatter([row.value for row in rows], places, s=16, color=colours, zorder=2)
        axes.set(xlabel=words.capitalised(METRICS[metric].name), xlim=(-0.03, 1.03), xticks=(0, 0.5, 1))
    return figure


def _panels(labels: Sequence[str], count: int, width: float, row_height: float) -> tuple[Figure, list[Axes]]:
    """Side by side, with the labels from the top down at their left. Sizes are in inches."""
    left, between = text_width(labels) + 0.25, 0.25
    size = left + count * (width + between), 0.6 + row_height * len(labels)
    margins = {
        "left": left / size[0],
        "right": 1 - between / size[0],
        "bottom": 0.5 / size[1],
        "top": 1 - 0.1 / size[1],
    }
    figure = Figure(figsize=size)
    panels = list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins | {"wspace": between / width})[0])
    for axes in panels:
        axes.set(yticks=[], ylim=(len(labels) - 0.5, -0.5))
    panels[0].set_yticks(range(len(labels)), labels)
    return figure, panels
