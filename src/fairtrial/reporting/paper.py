"""What goes into a manuscript: tables as LaTeX and Markdown, figures as files, and a methods paragraph."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from fairtrial.config.remarks import as_text
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.results import notes_of, warnings_of
from fairtrial.reporting import answer, groups, words
from fairtrial.reporting.html import Html, arm_colours
from fairtrial.reporting.judged import Judged

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
LATEX |= {"|": "$|$", "[": "{[}"} | {character: "\\" + character for character in "&%$#_{}"}
FOREST_ROWS = 60
OUTCOME_COLOURS = {"holds": "#0064a0", "ruled_out": "#b84d00", "open": "#56606e"}
OUR_FILES = re.compile(r"(results|groups|claims)\.(md|tex)|(forest|groups)\.(pdf|svg)|methods\.txt|figure-\d+-.*\.svg")


def may_replace(folder: Path) -> bool:
    """Whether the folder is new, or holds nothing but an earlier export."""
    names = {file.name for file in folder.glob("*")}
    ours = {"methods.txt", "groups.md"} <= names and all(map(OUR_FILES.fullmatch, names))
    return not folder.is_file() and (not names or ours)


def write_paper(trial: Judged, page: str, folder: Path) -> None:
    """`page` is the report as `render` returns it, whose figures are saved one by one."""
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.iterdir():
        if OUR_FILES.fullmatch(earlier.name):
            earlier.unlink()
    limits = [f"{lead}: {details}" for lead, details in answer.limits(trial.evaluation, trial.caveats(), trial.arms)]
    reading = groups.reading(trial, list(groups.results(trial, trial.arms_and_baselines)))
    for name, table in (("results", results(trial)), ("groups", by_group(trial)), ("claims", claims(trial))):
        if len(table):
            notes = limits if name == "claims" else [reading, *limits]
            _write(folder / f"{name}.md", as_markdown(table, notes))
            _write(folder / f"{name}.tex", as_latex(table, notes))
    _write(folder / "methods.txt", " ".join(methods(trial)) + "\n")
    style = {"svg.hashsalt": "fairtrial", "pdf.fonttype": 42, "text.parse_math": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG keeps the text, which the PDF's font may lack
        figures = {"groups": group_plot(trial)} | ({"forest": forest(trial)} if len(trial.evaluation.claims) else {})
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None, "Creator": None})
    for place, (caption, drawing) in enumerate(Html(page).figures, 1):
        slug = "-".join(re.findall(r"[a-z0-9]+", caption.lower()))[:80]
        _write(folder / f"figure-{place:02d}-{slug}.svg", drawing)


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def _filled(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table != "").any()] if len(table) else table


def results(trial: Judged) -> pd.DataFrame:
    """Each arm overall, with its counts; and by attribute, the claimed or chosen gaps."""
    rows, claimed = trial.evaluation.estimates, trial.evaluation.comparisons.query("claim != ''").metric
    chosen = trial.judge.metrics if len(trial.judge.metrics) < len(METRICS) else ()  # an audit explores them all
    rows = rows[rows.metric.isin([*groups.SHOWN, *chosen, *claimed])]
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows[(rows.attribute == "") | rows.metric.isin(ATTRIBUTE_METRICS)].itertuples():
        own = cells.setdefault(
            (row.condition, row.arm), {trial.subjects: f"{row.subjects:,}", "images": f"{row.cases:,}"}
        )
        name = METRICS[row.metric].name + (f" by {row.attribute}" if row.attribute else "")
        own[name] = words.interval(row.value, row.low, row.high)
    lines = [{"condition": condition, "arm": arm, **own} for (condition, arm), own in cells.items()]
    return _filled(pd.DataFrame(lines).fillna(""))


def by_group(trial: Judged) -> pd.DataFrame:
    lines = []
    for one in groups.results(trial, trial.arms_and_baselines):
        line = {"condition": one.condition, "arm": one.arm, "group": one.title, trial.subjects: f"{one.subjects:,}"}
        line |= {"images": f"{one.cases:,}", "with the finding": "" if one.positives is None else f"{one.positives:,}"}
        for metric in groups.SHOWN:
            row = one.estimates.get(metric)
            line[METRICS[metric].name] = words.interval(row.value, row.low, row.high) if row else "undefined"
        lacking = [note for row in one.estimates.values() if pd.isna(row.low) for note in notes_of(row)]
        lines.append(line | {"note": as_text(lacking)})
    return _filled(pd.DataFrame(lines))


def claims(trial: Judged) -> pd.DataFrame:
    numbers = {name: place for place, name in enumerate(trial.evaluation.claims.claim, 1)}
    lines = [
        {
            "claim": f"{numbers[row.claim]}. {row.claim}",
            "condition": row.condition,
            "arm": row.arm,
            "control": row.control or f"target {row.control_value:g}".removesuffix(" nan"),
            "metric": words.quantity(row),
            trial.subjects: "" if pd.isna(row.subjects) else f"{row.subjects:,}",
            "runs": "" if pd.isna(row.runs) else str(row.runs),
            "difference (95% interval)": words.interval(row.difference, row.low, row.high, "+"),
            "expected": row.expect.replace("_", " "),
            "margin": "" if pd.isna(row.margin) else f"{row.margin:g}",
            "Holm p": "" if pd.isna(row.p_holm) else "< 0.001" if row.p_holm < 0.001 else f"{row.p_holm:.3f}",
            "verdict": row.verdict,
            "outcome": row.outcome.replace("_", " "),
            "warnings": ", ".join(dict.fromkeys(warning.kind for warning in warnings_of(row))),
        }
        for row in trial.evaluation.comparisons.query("claim != ''").itertuples()
    ]
    return _filled(pd.DataFrame(lines))


def as_markdown(table: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\|*`<\[$]|\b_|_\b)", r"\\\1", " ".join(text.split()))

    def line(cells: Any) -> str:
        return f"| {' | '.join(map(plain, cells))} |\n"

    rows = line(table.columns) + "|---" * table.shape[1] + "|\n" + "".join(map(line, table.to_numpy()))
    return rows + "".join(f"\n{plain(note)}\n" for note in notes)


def as_latex(table: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    def plain(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(LATEX))

    def line(cells: Any) -> str:
        return " & ".join(map(plain, cells)) + " \\\\\n"

    start = f"% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{'l' * table.shape[1]}}}\n\\toprule\n"
    body = "".join(map(line, table.to_numpy()))
    below = "".join(f"\\par{{\\footnotesize {plain(note)}}}\n" for note in notes)
    return f"{start}{line(table.columns)}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n{below}"


def forest(trial: Judged) -> Figure:
    """The claimed comparisons' gains against their margins, each in the colour of its outcome."""
    rows = trial.evaluation.comparisons.query("claim != ''").head(FOREST_ROWS)
    figure = Figure(figsize=(7.5, 0.9 + 0.42 * max(1, len(rows))), layout="constrained")
    axes, labels = figure.add_subplot(), []
    for place, row in enumerate(rows.itertuples()):
        axes.hlines(place, -row.margin, row.margin, color="#d9dee5", linewidth=14)
        axes.hlines(place, row.gain_low, row.gain_high, color=OUTCOME_COLOURS[row.outcome])
        axes.plot(row.gain, place, "o", color=OUTCOME_COLOURS[row.outcome])
        pair = f"{row.arm} against {row.control or 'its target'} {row.condition}".strip()
        labels.append(f"{pair}\n{words.quantity(row)}: {row.outcome.replace('_', ' ')}")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(rows)), labels, fontsize=8)
    axes.set(xlabel="Gain with its 95% interval; grey is the margin", ylim=(max(1, len(rows)) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def group_plot(trial: Judged) -> Figure:
    """The page's table by group, as a panel for each metric."""
    shown, colours = groups.on_the_page(trial)[:FOREST_ROWS], arm_colours(trial.arms_and_baselines)
    figure = Figure(figsize=(9, 1 + 0.22 * len(shown)), layout="constrained")
    panels = figure.subplots(1, len(groups.SHOWN), sharey=True)
    for axes, metric in zip(panels, groups.SHOWN, strict=True):
        for place, one in enumerate(shown):
            if row := one.estimates.get(metric):
                axes.hlines(place, row.low, row.high, color=colours[one.arm])
                axes.plot(row.value, place, "o", color=colours[one.arm], markersize=4)
        axes.set(xlabel=words.capitalised(METRICS[metric].name), xlim=(-0.03, 1.03), xticks=(0, 0.5, 1))
        axes.spines[["top", "right"]].set_visible(False)
    labels = [f"{one.arm} {one.condition}".strip() + f", {one.title} ({one.subjects:,})" for one in shown]
    panels[0].set_yticks(range(len(shown)), labels, fontsize=8)
    panels[0].set_ylim(len(shown) - 0.5, -0.5)
    return figure


def methods(trial: Judged) -> Iterator[str]:
    """The sentences of the methods paragraph."""
    return trial.methods()
