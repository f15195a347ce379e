"""What goes into a manuscript: tables as LaTeX and Markdown, figures as files, and a methods paragraph."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial.config.remarks import as_text
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import notes_of, warnings_of
from fairtrial.reporting import groups, words
from fairtrial.reporting.claims import limits
from fairtrial.reporting.figures import as_svg, save_pdf, styled
from fairtrial.reporting.frames import without_blank_columns
from fairtrial.reporting.html import Drawing
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper_figures import forest, group_plot
from fairtrial.storage.files import whole_file

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
LATEX |= {"|": "$|$", "[": "{[}"} | {character: "\\" + character for character in "&%$#_{}"}
OUR_FILES = re.compile(r"(results|groups|claims)\.(md|tex)|(forest|groups)\.(pdf|svg)|methods\.txt|figure-\d+-.*\.svg")


def may_replace(folder: Path) -> bool:
    """Whether the folder is new, or holds nothing but an earlier export."""
    names = {file.name for file in folder.glob("*")}
    ours = {"methods.txt", "groups.md"} <= names and all(map(OUR_FILES.fullmatch, names))
    return not folder.is_file() and (not names or ours)


def write_paper(trial: Judged, drawings: Sequence[Drawing], folder: Path) -> None:
    """`drawings` are the report's figures, which are saved one by one."""
    folder.mkdir(parents=True, exist_ok=True)
    for earlier in folder.iterdir():
        if OUR_FILES.fullmatch(earlier.name):
            earlier.unlink()
    warnings = [f"{lead}: {details}" for lead, details in limits(trial.claims, trial.cautions(trial.arms))]
    shown = groups.results(trial, trial.arms_and_baselines)
    for name, table in (("results", results(trial)), ("groups", by_group(trial, shown)), ("claims", claims(trial))):
        if len(table):
            notes = warnings if name == "claims" else [groups.reading(trial, shown), *warnings]
            _write(folder / f"{name}.md", as_markdown(without_blank_columns(table), notes))
            _write(folder / f"{name}.tex", as_latex(without_blank_columns(table), notes))
    _write(folder / "methods.txt", trial.methods + "\n")
    with styled():
        figures = {"groups": group_plot(trial)} | ({"forest": forest(trial)} if trial.claims else {})
        for name, figure in figures.items():
            _write(folder / f"{name}.svg", as_svg(figure))
            with whole_file(folder / f"{name}.pdf") as draft:
                save_pdf(figure, draft)
    for place, (caption, drawing) in enumerate(drawings, 1):
        slug = "-".join(re.findall(r"[a-z0-9]+", caption.lower()))[:80]
        _write(folder / f"figure-{place:02d}-{slug}.svg", drawing)


def _write(path: Path, text: str) -> None:
    with whole_file(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def results(trial: Judged) -> pd.DataFrame:
    """Each arm overall, with its counts; and by attribute, the claimed or chosen gaps."""
    chosen = trial.judge.metrics if len(trial.judge.metrics) < len(METRICS) else ()  # an audit explores them all
    wanted = {*groups.SHOWN, *chosen, *(row.metric for row in trial.claimed)}
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in (row for row in trial.estimates if row.metric in wanted and not row.group):
        own = cells.setdefault((row.condition, row.arm), trial.counts(row.subjects, row.cases))
        name = METRICS[row.metric].name + (f" by {row.attribute}" if row.attribute else "")
        own[name] = words.interval(row.value, row.low, row.high)
    lines = [{"condition": condition, "arm": arm, **own} for (condition, arm), own in cells.items()]
    return pd.DataFrame(lines).fillna("")


def by_group(trial: Judged, shown: list[groups.GroupResult]) -> pd.DataFrame:
    lines = []
    for one in shown:
        line = {"condition": one.condition, "arm": one.arm, "group": one.title} | trial.counts(one.subjects, one.cases)
        line |= {"with the finding": "" if one.positives is None else f"{one.positives:,}"}
        for metric in groups.SHOWN:
            row = one.estimates.get(metric)
            line[METRICS[metric].name] = words.interval(row.value, row.low, row.high) if row else "undefined"
        lacking = [note for row in one.estimates.values() if pd.isna(row.low) for note in notes_of(row)]
        lines.append(line | {"note": as_text(lacking)})
    return pd.DataFrame(lines)


def claims(trial: Judged) -> pd.DataFrame:
    numbers = {claim.row.claim: place for place, claim in enumerate(trial.claims, 1)}
    lines = [
        {
            "claim": f"{numbers[row.claim]}. {row.claim}",
            "condition": row.condition,
            "arm": row.arm,
            "control": row.control or f"target {row.control_value:g}".removesuffix(" nan"),
            "metric": words.quantity(row),
            trial.counted: "" if pd.isna(row.subjects) else f"{row.subjects:,}",
            "runs": "" if pd.isna(row.runs) else str(row.runs),
            "difference (95% interval)": words.interval(row.difference, row.low, row.high, "+"),
            "expected": row.expect.replace("_", " "),
            "margin": "" if pd.isna(row.margin) else f"{row.margin:g}",
            "Holm p": "" if pd.isna(row.p_holm) else "< 0.001" if row.p_holm < 0.001 else f"{row.p_holm:.3f}",
            "verdict": row.verdict,
            "outcome": row.outcome.replace("_", " "),
            "warnings": ", ".join(dict.fromkeys(warning.kind for warning in warnings_of(row))),
        }
        for row in trial.claimed
    ]
    return pd.DataFrame(lines)


def as_markdown(table: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\|*`<\[$]|\b_|_\b)", r"\\\1", " ".join(text.split()))

    def line(cells: Any) -> str:
        return f"| {' | '.join(map(plain, cells))} |\n"

    rows = line(table.columns) + "|---" * table.shape[1] + "|\n" + "".join(map(line, table.to_numpy()))
    return rows + "".join(f"\n{plain(note)}\n" for note in notes)


def as_latex(table: pd.DataFrame, notes: Sequence[str] = ()) -> str:
    """pandas and tabulate leave `|`, and a `[` at the start of a row, for LaTeX to read."""

    def plain(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(LATEX))

    def line(cells: Any) -> str:
        return " & ".join(map(plain, cells)) + " \\\\\n"

    start = f"% Needs \\usepackage{{booktabs}}.\n\\begin{{tabular}}{{{'l' * table.shape[1]}}}\n\\toprule\n"
    body = "".join(map(line, table.to_numpy()))
    below = "".join(f"\\par{{\\footnotesize {plain(note)}}}\n" for note in notes)
    return f"{start}{line(table.columns)}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}\n{below}"
