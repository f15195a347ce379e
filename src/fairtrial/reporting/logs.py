"""Figures and tables from a trial's history, cost and mechanism tables, chosen by the names of their rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from scipy.special import stdtrit

from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.results import rows_of
from fairtrial.evaluation.rows import Row, grouped
from fairtrial.reporting.figures import arm_colours, new_axes, on_page, styled, text_width
from fairtrial.reporting.frames import number, table
from fairtrial.reporting.html import Html, by_condition, folded, fragment, grid, join, nothing, panels, tag
from fairtrial.reporting.trial import FinishedTrial

LINE_ARMS = 8  # more lines than this cannot be told apart
SIGNED = re.compile("_saved|_minus_")  # the names of differences
SHARES = re.compile("auc|accuracy|share|threshold|_saved|agreement|dropped|crowded|shrinkage")  # never over 1
SMALLEST_MAP = 4  # cells a side; a smaller one shows nothing
MARKS = "osD^v"
LOG_RANGE = 5  # values within this factor of each other read better on a linear scale
NOTHING = "No arm of this trial measures this."


def _chart(entries: int, width: float = 3.4, height: float = 2.7, left: float = 0.7) -> Axes:
    """With room below it for a legend of so many entries."""
    legend = 0.17 * np.ceil(entries / 2) + 0.08
    axes = new_axes(width, height + legend, left, bottom=0.44 + legend)
    axes.locator_params(nbins=5)
    return axes


def _with_legend(axes: Axes, caption: str) -> Html:
    if axes.get_legend_handles_labels()[1]:
        axes.figure.legend(loc="lower center", ncols=2, borderaxespad=0)
    return on_page(axes, caption)


@styled()
def _per_condition(rows: pd.DataFrame, block: Callable[[pd.DataFrame], Html]) -> Html:
    if rows.empty:
        return nothing(NOTHING)
    return fragment(by_condition({str(name): block(own) for name, own in rows.groupby("condition", sort=False)}))


def _named(trial: FinishedTrial, source: str, names: Sequence[str]) -> pd.DataFrame:
    """The rows with these names. A name that ends in * matches every name that starts so."""
    rows = trial.table(source)
    starts = tuple(name[:-1] for name in names if name.endswith("*"))
    return rows[rows["name"].isin(names) | rows["name"].str.startswith(starts)]


def _shown(trial: FinishedTrial, rows: pd.DataFrame, most: int) -> list[str]:
    present = set(rows["arm"])
    return [arm for arm in dict.fromkeys([*trial.headline_arms, *trial.arms]) if arm in present][:most]


def _words(name: object) -> str:
    """A logged name such as `val_eod`, for a reader."""
    metric = str(name).removeprefix("val_")
    if metric in METRICS:
        return ("validation " if metric != name else "") + METRICS[metric].name
    return str(name).replace("_", " ")


def history(trial: FinishedTrial, *names: str, log_scale: bool = False) -> Html:
    """A panel for each name and phase of training, with a line for each arm."""
    colours = arm_colours(trial.arms)

    def chart(part: str, name: str, rows: pd.DataFrame) -> Html:
        arms = _shown(trial, rows, LINE_ARMS)
        axes, means = _chart(len(arms)), rows.groupby(["arm", "epoch"])["value"].mean()
        for arm in arms:
            own = means.loc[arm]
            axes.plot(own.index, own.to_numpy(), color=colours[arm], label=arm, marker="." if len(own) < 15 else "")
        axes.set(xlabel="epoch", ylabel=_words(name))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if log_scale and means.max() > LOG_RANGE * means[means > 0].min():
            _use_log_scale(axes)
        return _with_legend(axes, f"{_words(name)} ({part}), mean over seeds")

    def block(rows: pd.DataFrame) -> Html:
        phases = rows.groupby([rows["part"].str.replace(r"^client \d+", "clients", regex=True), "name"], sort=False)
        return panels(chart(part, name, own) for (part, name), own in phases)

    return _per_condition(_named(trial, "history", names).dropna(subset="value"), block)


def _use_log_scale(axes: Axes) -> None:
    """With plain labels and no minor ticks, as matplotlib's own double the figure's time."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_locator(NullLocator())


def over_seeds(logged: Iterable[float], *, signed: bool = False, largest: float = np.inf) -> Html:
    """The mean, with its 95% t interval over seeds. Unless it is `signed`, what is never negative ends at 0."""
    values = np.array([value for value in logged if not np.isnan(value)])
    mean = values.mean() if len(values) else np.nan
    if len(set(values)) < 2:
        return join([number(int(mean) if mean == np.rint(mean) else mean)])
    reach = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5
    low = max(mean - reach, -np.inf if signed or (values < 0).any() else 0)
    high = min(mean + reach, largest if values.max() <= largest else np.inf)
    return join([number(mean), tag("small", f"{number(low)} to {number(high)}")])


def _logged(name: str, values: Iterable[float]) -> Html:
    """Within the scale that the name implies."""
    metric = next((METRICS[key] for key in METRICS if f"_{name}".endswith(f"_{key}")), None)
    largest = 1 if SHARES.search(name) else metric.largest if metric else np.inf
    return over_seeds(values, signed=bool(SIGNED.search(name)), largest=largest)


def values(trial: FinishedTrial, source: str, *names: str) -> Html:
    """A table with a column for each name. Long ones are folded by arm."""

    def lines(rows: list[Row]) -> Html:
        keys = [key for key in ("arm", "part", "group") if any(getattr(row, key, "") for row in rows)]
        shown, body = list(dict.fromkeys(row.name for row in rows)), []
        for line, own in grouped(rows, lambda row: tuple(getattr(row, key) for key in keys)).items():
            logged = {name: [row.value for row in own if row.name == name] for name in shown}
            body.append([*line, *(_logged(name, logged[name]) for name in shown)])
        return grid([*keys, *map(_words, shown)], body, range(len(keys), len(keys) + len(shown)))

    def block(frame: pd.DataFrame) -> Html:
        rows = rows_of(frame)
        if len({(row.arm, row.part, getattr(row, "group", "")) for row in rows}) <= 16 + len(trial.arms) / 2:
            return lines(rows)
        arms, by_arm = _shown(trial, frame, len(trial.arms)), grouped(rows, lambda row: row.arm)
        return join(folded(arm, lines(by_arm[arm]), shown=arm == arms[0]) for arm in arms)

    return _per_condition(_named(trial, source, names), block)


def _first_run(trial: FinishedTrial, rows: pd.DataFrame, arms: int) -> pd.DataFrame:
    # Experts and units have no fixed meaning from seed to seed, so a mean over seeds would blur them.
    rows = rows[rows["fold"] == 0] if "fold" in rows else rows
    return rows[rows["arm"].isin(_shown(trial, rows, arms)) & (rows["seed"] == rows["seed"].iloc[0])]


def profiles(trial: FinishedTrial, name: str, along: str) -> Html:
    """Vectors of the first seed: a panel for each layer, with a line for each group."""

    def chart(caption: str, rows: pd.DataFrame) -> Html:
        colours = arm_colours(rows["group"])
        axes = _chart(len(colours))
        for (group, colour), mark in zip(colours.items(), cycle(MARKS), strict=False):
            own = rows[rows["group"] == group]
            axes.plot(own["x"], own["value"], color=colour, label=group, marker=mark if len(own) < 20 else "", ms=4)
        axes.axhline(0, color="#888888", linewidth=0.8)
        axes.set(xlabel=along, ylabel=_words(name))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        return _with_legend(axes, caption)

    def block(rows: pd.DataFrame) -> Html:
        parts = _first_run(trial, rows, 1).groupby(["arm", "part"], sort=False)
        return panels(chart(f"{arm}: {_words(part)}, first seed", own) for (arm, part), own in parts)

    return _per_condition(_named(trial, "mechanism", [name]), block)


def pictures(trial: FinishedTrial, name: str, limits: tuple[float, float] | None = None) -> Html:
    """Maps of the first seed, one for each layer and group. Those of a single image belong on a local page."""
    rows = large_maps(_named(trial, "mechanism", [name]))
    return _per_condition(rows, lambda own: maps(_first_run(trial, own, 2), limits))


def large_maps(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.groupby("part")["x"].transform("nunique") >= SMALLEST_MAP]


@styled()
def maps(rows: pd.DataFrame, limits: tuple[float, float] | None = None) -> Html:
    """Of one run's rows of the mechanism table."""

    def picture(caption: str, own: pd.DataFrame) -> Html:
        axes, (low, high) = new_axes(3, 2.3, left=0.1, bottom=0.1, right=0.8), limits or (None, None)
        cells = own.groupby(["y", "x"])["value"].mean().unstack().to_numpy()
        image = axes.imshow(cells, cmap="cividis", vmin=low, vmax=high, interpolation="none")
        axes.figure.colorbar(image, cax=axes.figure.add_axes((0.76, 0.045, 0.035, 0.885)))
        axes.set_axis_off()
        return on_page(axes, caption)

    parts = rows.groupby(["arm", "part", "group"], sort=False)
    return panels(picture(f"{arm}: {_words(part)}, {group}", own) for (arm, part, group), own in parts)


def shares(trial: FinishedTrial, name: str) -> Html:
    """Counts of the first seed as stacked bars: a bar for each part, a colour for each group."""

    def block(rows: pd.DataFrame) -> Html:
        counts = _first_run(trial, rows, 1).pivot_table(index="part", columns="group", values="value", sort=False)
        axes = _chart(counts.shape[1], 5.5, 1.0 + 0.25 * len(counts), left=text_width(counts.index) + 0.2)
        left = np.zeros(len(counts))
        for group, colour in arm_colours(counts.columns).items():
            axes.barh(counts.index, counts[group], left=left, color=colour, label=group[:32], edgecolor="white")
            left += counts[group].to_numpy()
        axes.invert_yaxis()
        axes.set(xlabel="training cases")
        chart = _with_legend(axes, "The first seed's clients. All arms of a seed share them.")
        return join([chart, folded("Counts", table(counts.astype(int).rename_axis(index="client", columns=None)))])

    return _per_condition(_named(trial, "mechanism", [name]), block)


def trade_off(trial: FinishedTrial, cost: str, metric: str) -> Html:
    """Each arm's gap, with its interval, against what it saves."""
    colours, costs = arm_colours(trial.arms), _named(trial, "cost", [cost])
    rows = trial.estimate_table.query("metric == @metric and group == ''").dropna(subset="value")
    rows = rows.merge(costs.groupby(["condition", "arm"])["value"].mean().rename("cost").reset_index())

    def chart(attribute: str, own: pd.DataFrame) -> Html:
        axes = _chart(len(own))
        for row, mark in zip(own.itertuples(), cycle(MARKS), strict=False):
            axes.plot([row.cost] * 2, [row.low, row.high], color=colours[row.arm], linewidth=1, alpha=0.6)
            axes.plot(row.cost, row.value, mark, color=colours[row.arm], label=row.arm)
        axes.set(xlabel=f"share of {_words(cost)}", ylabel=_words(metric))
        return _with_legend(axes, f"{_words(metric)} by {attribute}: lower right is better")

    def block(own: pd.DataFrame) -> Html:
        return panels(chart(attribute, part) for attribute, part in own.groupby("attribute", sort=False))

    return _per_condition(rows, block)
