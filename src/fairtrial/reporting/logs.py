"""Figures and tables from a trial's history, cost and mechanism tables, chosen by the names of their rows."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from fairtrial.evaluation.metrics import METRICS
from fairtrial.reporting.html import (
    Html,
    arm_colours,
    by_condition,
    figure,
    folded,
    fragment,
    grid,
    join,
    nothing,
    number,
    table,
    tag,
)
from fairtrial.reporting.trial import FinishedTrial

LINE_ARMS = 8  # more lines than this cannot be told apart
SIGNED = re.compile("_saved|_minus_")  # the names of differences
SMALLEST_MAP = 4  # cells a side; a smaller one shows nothing
NOTHING = "No arm of this trial measures this."


def panel(caption: str, draw: Callable[[Axes], object], size: tuple[float, float] = (3.4, 2.7)) -> Html:
    fig = Figure(figsize=size, layout="constrained")
    axes = fig.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    draw(axes)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set_fontsize(9)
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        fig.set_figheight(size[1] + 0.17 * np.ceil(len(labels) / 2))
        plain = [label.replace("$", r"\$") for label in labels]
        fig.legend(handles, plain, loc="outside lower center", ncols=2, fontsize=8, frameon=False)
    return figure(fig, caption)


def panels(figures: Sequence[Html]) -> Html:
    return tag("div", *figures, css="panels")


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

    def lines(rows: pd.DataFrame) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for arm in _shown(trial, rows, LINE_ARMS):
                means = rows[rows["arm"] == arm].groupby("epoch")["value"].mean()
                axes.plot(means.index, means, color=colours[arm], label=arm, marker="." if len(means) < 15 else "")
            axes.set(xlabel="epoch", ylabel=_words(rows["name"].iloc[0]))
            axes.set(yscale="log" if log_scale and (rows["value"] > 0).any() else "linear")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))

        return draw

    def block(rows: pd.DataFrame) -> Html:
        phases = rows.groupby([rows["part"].str.replace(r"^client \d+", "clients", regex=True), "name"], sort=False)
        return panels([panel(f"{_words(name)} ({part}), mean over seeds", lines(own)) for (part, name), own in phases])

    return _per_condition(_named(trial, "history", names).dropna(subset="value"), block)


def over_seeds(values: pd.Series, *, signed: bool = False) -> Html:
    """The mean, with its 95% t interval over seeds. Unless it is `signed`, what is never negative ends at 0."""
    values = values.dropna()
    if values.nunique() < 2:
        value = values.mean()
        return join([number(int(value) if value == np.rint(value) else value)])
    reach = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    low = max(values.mean() - reach, -np.inf if signed or (values < 0).any() else 0)
    return join([number(values.mean()), tag("small", f"{number(low)} to {number(values.mean() + reach)}")])


def values(trial: FinishedTrial, source: str, *names: str) -> Html:
    """A table with a column for each name. Long ones are folded by arm."""

    def lines(rows: pd.DataFrame) -> Html:
        keys = [key for key in ("arm", "part", "group") if key in rows and (rows[key] != "").any()]
        shown = list(dict.fromkeys(rows["name"]))
        body = [
            [
                *key,
                *(
                    over_seeds(own.loc[own["name"] == name, "value"], signed=bool(SIGNED.search(name)))
                    for name in shown
                ),
            ]
            for key, own in rows.groupby(keys, sort=False)
        ]
        return grid([*keys, *map(_words, shown)], body, range(len(keys), len(keys) + len(shown)))

    def block(rows: pd.DataFrame) -> Html:
        if (
            len(rows.drop_duplicates([key for key in ("arm", "part", "group") if key in rows]))
            <= 16 + len(trial.arms) / 2
        ):
            return lines(rows)
        arms = _shown(trial, rows, len(trial.arms))
        return join(folded(arm, lines(rows[rows["arm"] == arm]), shown=arm == arms[0]) for arm in arms)

    return _per_condition(_named(trial, source, names), block)


def _first_run(trial: FinishedTrial, rows: pd.DataFrame, arms: int) -> pd.DataFrame:
    # Experts and units have no fixed meaning from seed to seed, so a mean over seeds would blur them.
    rows = rows[rows["fold"] == 0] if "fold" in rows else rows
    return rows[rows["arm"].isin(_shown(trial, rows, arms)) & (rows["seed"] == rows["seed"].iloc[0])]


def profiles(trial: FinishedTrial, name: str, along: str) -> Html:
    """Vectors of the first seed: a panel for each layer, with a line for each group."""

    def lines(rows: pd.DataFrame) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for (group, colour), mark in zip(arm_colours(rows["group"]).items(), "osD^v" * 20, strict=False):
                own = rows[rows["group"] == group]
                axes.plot(own["x"], own["value"], color=colour, label=group, marker=mark if len(own) < 20 else "", ms=4)
            axes.axhline(0, color="#888888", linewidth=0.8)
            axes.set(xlabel=along, ylabel=_words(name))
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))

        return draw

    def block(rows: pd.DataFrame) -> Html:
        parts = _first_run(trial, rows, 1).groupby(["arm", "part"], sort=False)
        return panels([panel(f"{arm}: {_words(part)}, first seed", lines(own)) for (arm, part), own in parts])

    return _per_condition(_named(trial, "mechanism", [name]), block)


def pictures(trial: FinishedTrial, name: str, limits: tuple[float, float] | None = None) -> Html:
    """Maps of the first seed, one for each layer and group."""

    def picture(rows: pd.DataFrame) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            low, high = limits or (None, None)
            cells = rows.pivot_table(index="y", columns="x", values="value", dropna=False)
            mesh = axes.pcolormesh(cells.to_numpy()[::-1], cmap="cividis", vmin=low, vmax=high)
            axes.figure.colorbar(mesh, ax=axes).ax.tick_params(labelsize=8)
            axes.set(aspect="equal")
            axes.set_axis_off()

        return draw

    def block(rows: pd.DataFrame) -> Html:
        parts = _first_run(trial, rows, 2).groupby(["arm", "part", "group"], sort=False)
        return panels(
            [panel(f"{arm}: {_words(part)}, {group}", picture(own), (3, 2.3)) for (arm, part, group), own in parts]
        )

    maps = _named(trial, "mechanism", [name])
    return _per_condition(maps[maps.groupby("part")["x"].transform("nunique") >= SMALLEST_MAP], block)


def shares(trial: FinishedTrial, name: str) -> Html:
    """Counts of the first seed as stacked bars: a bar for each part, a colour for each group."""

    def block(rows: pd.DataFrame) -> Html:
        counts = _first_run(trial, rows, 1).pivot_table(index="part", columns="group", values="value", sort=False)

        def draw(axes: Axes) -> None:
            left = np.zeros(len(counts))
            for group, colour in arm_colours(counts.columns).items():
                axes.barh(counts.index, counts[group], left=left, color=colour, label=group[:32], edgecolor="white")
                left += counts[group].to_numpy()
            axes.invert_yaxis()
            axes.set(xlabel="training cases")

        chart = panel("The first seed's clients. All arms of a seed share them.", draw, (5.5, 1.2 + 0.25 * len(counts)))
        return join([chart, folded("Counts", table(counts.astype(int).rename_axis(index="client", columns=None)))])

    return _per_condition(_named(trial, "mechanism", [name]), block)


def trade_off(trial: FinishedTrial, cost: str, metric: str) -> Html:
    """Each arm's gap, with its interval, against what it saves."""
    colours, costs = arm_colours(trial.arms), _named(trial, "cost", [cost])
    rows = trial.evaluation.estimates.query("metric == @metric and group == ''").dropna(subset="value")
    rows = rows.merge(costs.groupby(["condition", "arm"])["value"].mean().rename("cost").reset_index())

    def points(own: pd.DataFrame) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            for row, mark in zip(own.itertuples(), "osD^v" * 20, strict=False):
                axes.vlines(row.cost, row.low, row.high, color=colours[row.arm], linewidth=1, alpha=0.6)
                axes.plot(row.cost, row.value, mark, color=colours[row.arm], label=row.arm)
            axes.set(xlabel=f"share of {_words(cost)}", ylabel=_words(metric))

        return draw

    def block(own: pd.DataFrame) -> Html:
        attributes = own.groupby("attribute", sort=False)
        return panels(
            [panel(f"{_words(metric)} by {name}: lower right is better", points(part)) for name, part in attributes]
        )

    return _per_condition(rows, block)
