"""What goes into a manuscript: tables as LaTeX and Markdown, figures as files, and a methods paragraph."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from fairtrial.errors import counted
from fairtrial.evaluation.settings import ATTRIBUTE_METRICS
from fairtrial.reporting.html import Html, arm_colours
from fairtrial.reporting.trial import FinishedTrial

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
LATEX |= {"|": "$|$", "[": "{[}"} | {character: "\\" + character for character in "&%$#_{}"}
FOREST_ROWS = 60


def write_paper(trial: FinishedTrial, page: str, folder: Path) -> None:
    """`page` is the trial's report as `render` returns it, whose figures are saved one by one."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in (("results", results(trial)), ("claims", claims(trial))):
        (folder / f"{name}.md").write_text(as_markdown(table), encoding="utf-8")
        (folder / f"{name}.tex").write_text(as_latex(table), encoding="utf-8")
    (folder / "methods.txt").write_text(" ".join(methods(trial)) + "\n", encoding="utf-8")
    with matplotlib.rc_context({"svg.hashsalt": "fairtrial", "pdf.fonttype": 42, "text.parse_math": False}):
        figure = forest(trial)
        figure.savefig(folder / "forest.pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
        figure.savefig(folder / "forest.svg", metadata={"Date": None, "Creator": None})
    for place, (caption, drawing) in enumerate(Html(page).figures, 1):
        words = "-".join(re.findall(r"[a-z0-9]+", caption.lower()))[:60]
        (folder / f"figure-{place:02d}-{words}.svg").write_bytes(drawing.encode())


def _interval(value: float, low: float, high: float, sign: str = "") -> str:
    if pd.isna(value):
        return "undefined"
    return f"{value:{sign}z.3f}" + ("" if pd.isna(low) else f" ({low:{sign}z.3f} to {high:{sign}z.3f})")


def _filled(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table != "").any()] if len(table) else table


def _what(row: Any) -> str:
    return " ".join(filter(None, (row.metric, row.attribute, row.group)))


def results(trial: FinishedTrial) -> pd.DataFrame:
    """Each arm on the trial's metrics: overall, and the gaps of each attribute."""
    rows = trial.evaluation.estimates
    rows = rows[rows.metric.isin(trial.judge.metrics) & ((rows.attribute == "") | rows.metric.isin(ATTRIBUTE_METRICS))]
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows.itertuples():
        cells.setdefault((row.condition, row.arm), {})[_what(row)] = _interval(row.value, row.low, row.high)
    lines = [{"condition": condition, "arm": arm, **own} for (condition, arm), own in cells.items()]
    return _filled(pd.DataFrame(lines).fillna(""))


def claims(trial: FinishedTrial) -> pd.DataFrame:
    lines = [
        (
            *(row.claim, row.condition, row.arm, row.control, _what(row)),
            _interval(row.difference, row.low, row.high, "+"),
            "" if pd.isna(row.p_holm) else "< 0.001" if row.p_holm < 0.001 else f"{row.p_holm:.3f}",
            row.verdict,
            row.outcome.replace("_", " "),
        )
        for row in trial.evaluation.comparisons.query("claim != ''").itertuples()
    ]
    header = [
        "claim",
        "condition",
        "arm",
        "control",
        "metric",
        "difference (95% interval)",
        "Holm p",
        "verdict",
        "outcome",
    ]
    return _filled(pd.DataFrame(lines, columns=header))


def as_markdown(table: pd.DataFrame) -> str:
    def line(cells: Any) -> str:
        plain = (re.sub(r"([\\|*`<\[$]|\b_|_\b)", r"\\\1", " ".join(cell.split())) for cell in cells)
        return f"| {' | '.join(plain)} |\n"

    return line(table.columns) + "|---" * table.shape[1] + "|\n" + "".join(map(line, table.to_numpy()))


def as_latex(table: pd.DataFrame) -> str:
    def line(cells: Any) -> str:
        return " & ".join(" ".join(cell.split()).translate(str.maketrans(LATEX)) for cell in cells) + " \\\\\n"

    start = f"% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{'l' * table.shape[1]}}}\n\\toprule\n"
    body = "".join(map(line, table.to_numpy()))
    return f"{start}{line(table.columns)}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n"


def forest(trial: FinishedTrial) -> Figure:
    """The claimed comparisons, each in its control's colour."""
    rows = trial.evaluation.comparisons.query("claim != ''").head(FOREST_ROWS)
    figure = Figure(figsize=(7.5, 0.9 + 0.42 * max(1, len(rows))), layout="constrained")
    axes, colours = figure.add_subplot(), arm_colours([*trial.arms, *rows.control])
    for place, row in enumerate(rows.itertuples()):
        axes.hlines(place, row.low, row.high, color=colours[row.control])
        axes.plot(row.difference, place, "o", color=colours[row.control])
    labels = [
        f"{row.arm} against {row.control or 'its target'} {row.condition}".strip() + f"\n{_what(row)}: {row.verdict}"
        for row in rows.itertuples()
    ]
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set(xlabel="arm minus control, with 95% interval", ylim=(max(1, len(rows)) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def methods(trial: FinishedTrial) -> Iterator[str]:
    """The sentences of the methods paragraph."""
    cohort, train = trial.cohort, trial.params["train"]
    sizes, seeds = trial.cases["split"].value_counts(), len(train["seeds"])
    if trial.folds:
        division = f"which each seed dealt into {trial.folds} folds by subject, validating within the training folds"
    else:
        division = (
            f"split into {sizes['train']:,} training, {sizes['val']:,} validation and {sizes['test']:,} test images"
        )
    yield (
        f"We tried {trial.title} with fairtrial on {len(cohort.cases):,} images of "
        f"{cohort.cases['subject'].nunique():,} subjects (source: {cohort.card['source']}; classes: "
        f"{', '.join(cohort.classes)}), {division}."
    )
    if trial.cases.groupby("subject")["split"].nunique().max() == 1:
        yield "No subject id was in more than one split."
    conditions = f" under each of the conditions {', '.join(train['conditions'])}" if train.get("conditions") else ""
    yield f"The arms {', '.join(trial.arms)} were each run with {counted(seeds, 'paired seed')}{conditions}."
    first = next(run for run in trial.record["runs"] if run["arm"] == trial.headline_arms[0])
    settings, name = first["about"]["settings"], " ".join(filter(None, (first["arm"], first["condition"])))
    yield f"The arm {name} read {settings['size'] or cohort.images.shape[1]} px images."
    yield from trial.description(first).methods
    for name, external in trial.external_cohorts.items():
        yield f"The fitted models and thresholds were applied unchanged to {external['cases']:,} images of {name}."
    yield (
        "Metrics were computed on each model's test images and averaged over seeds. The 95% interval of a "
        f"difference adds its variance over runs to its variance over {trial.judge.resamples:,} resamples of the test "
        "subjects, with Welch-Satterthwaite degrees of freedom. Holm's correction was applied across the claims, which "
        f"held {counted(trial.evaluation.comparisons['p_holm'].notna().sum(), 'testable comparison')}."
    )
    yield from trial.caveats()
