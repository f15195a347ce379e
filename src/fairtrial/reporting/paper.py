"""What goes into a manuscript: tables as LaTeX and Markdown, figures as files, and a methods paragraph."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial.reporting import finding_map, paper_tables
from fairtrial.reporting.claims import limits
from fairtrial.reporting.figures import as_svg, save_pdf, styled
from fairtrial.reporting.frames import without_blank_columns
from fairtrial.reporting.html import Drawing
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper_figures import forest, group_plot, map_plot
from fairtrial.storage.files import whole_file

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
LATEX |= {"|": "$|$", "[": "{[}"} | {character: "\\" + character for character in "&%$#_{}"}
TABLES = "results|groups|claims|findings|confusion|ranking|adjusted|clinical"
OUR_FILES = re.compile(rf"({TABLES})\.(md|tex)|(forest|groups|findings)\.(pdf|svg)|methods\.txt|figure-\d+-.*\.svg")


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
    for name, (table, notes) in paper_tables.tables(trial).items():
        if len(table):
            said = [*filter(None, notes), *warnings]
            _write(folder / f"{name}.md", as_markdown(without_blank_columns(table), said))
            _write(folder / f"{name}.tex", as_latex(without_blank_columns(table), said))
    _write(folder / "methods.txt", trial.methods + "\n")
    with styled():
        figures = {"groups": group_plot(trial)} | ({"forest": forest(trial)} if trial.claims else {})
        if maps := finding_map.maps(trial):
            figures["findings"] = map_plot(trial, maps[0])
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
