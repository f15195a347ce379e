"""A table or a text as Markdown, as LaTeX, and as RTF, which Word opens. Users' text stays text in each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fairtrial.reporting.frames import without_blank_columns
from fairtrial.reporting.words import capitalised

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": "$<$", ">": "$>$"}
LATEX |= {"|": "$|$", "[": "{[}"} | {character: "\\" + character for character in "&%$#_{}"}
LATEX |= {"\u201c": "``", "\u201d": "''", "\u2013": "--", "\u2265": r"$\geq$", "\u2264": r"$\leq$"}
PAGE_ROWS = 24  # a longer table breaks over pages
RTF_WIDTH = 9000  # of the text on A4 and on letter paper, in twips
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")


@dataclass
class Table:
    rows: pd.DataFrame  # of text
    caption: str
    notes: Sequence[str] = ()
    # On paper, these columns become headings within the table, which so stays as narrow as a page.
    sections: Sequence[str] = field(default=())

    def __post_init__(self) -> None:
        self.rows = without_blank_columns(self.rows.fillna(""))
        self.notes = list(filter(None, self.notes))
        self.sections = [name for name in self.sections if name in self.rows]

    @property
    def is_long(self) -> bool:
        return len(self.rows) > PAGE_ROWS

    @property
    def header(self) -> list[str]:
        return [name if name == "p" else capitalised(name) for name in self.rows if name not in self.sections]

    def printed(self) -> Iterator[tuple[str, list[list[str]]]]:
        """Each section's heading and lines. An interval takes a dash, unless that could be read as a sign."""
        cells = self.rows.drop(columns=list(self.sections)).replace(
            r"\(([\d.]+) to ([\d.]+)\)", "(\\1\u2013\\2)", regex=True
        )
        headings = [", ".join(filter(None, names)) for names in self.rows[list(self.sections)].to_numpy()]
        for heading, own in cells.groupby(np.array(headings), sort=False):
            yield str(heading), own.to_numpy().tolist()

    def shares(self) -> np.ndarray:
        """Of the width, for each printed column: room for its longest word, and more for a long text."""
        widths = []
        for name, cells in zip(
            self.header, zip(*(line for _, own in self.printed() for line in own), strict=True), strict=True
        ):
            longest_word = max(len(word) for text in (name, *cells) for word in ["", *text.split()])
            widths.append(max(min(longest_word, 24), min(max(map(len, cells)), 54) / 2.2) + 3)
        widths[0] += 3  # it holds the names
        return np.array(widths) / sum(widths)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def markdown_text(text: str) -> str:
    return re.sub(r"([\\|*`<\[$]|\b_|_\b)", r"\\\1", _one_line(text))


def as_markdown(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |\n"

    rows = table.rows
    grid = line(rows.columns) + "|---" * rows.shape[1] + "|\n" + "".join(map(line, rows.to_numpy()))
    return f"{markdown_text(table.caption)}\n\n{grid}" + "".join(f"\n{markdown_text(note)}\n" for note in table.notes)


def latex_text(text: str) -> str:
    """pandas and tabulate leave `|`, and a `[` at the start of a row, for LaTeX to read."""
    return _MINUS.sub("$-$", re.sub(r"\s+", " ", text).translate(str.maketrans(LATEX)))


def as_latex(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(map(latex_text, cells)) + " \\\\\n"

    kind, count = "longtable" if table.is_long else "tabular", len(table.header)
    columns = "".join(
        rf">{{\raggedright\arraybackslash}}p{{\dimexpr{share:.3f}\linewidth-2\tabcolsep}}"
        for share in np.floor(1000 * table.shares()) / 1000
    )
    body = ""
    for heading, lines in table.printed():
        if heading:
            body += (
                rf"\addlinespace\multicolumn{{{count}}}{{p{{0.95\linewidth}}}}{{\textit{{{latex_text(heading)}}}}} \\"
                + "\n"
            )
        body += "".join(map(line, lines))
    size, head = "scriptsize" if count > 5 else "footnotesize", "\\endhead\n" if table.is_long else ""
    notes = "".join(f"\\par\\smallskip\\noindent {latex_text(note)}\n" for note in table.notes)
    return (
        f"% {latex_text(table.caption)}\n% Needs \\usepackage{{array,booktabs,longtable}}.\n"
        f"{{\\{size}\\setlength{{\\tabcolsep}}{{2pt}}\\noindent\n\\begin{{{kind}}}{{{columns}}}\n"
        f"\\toprule\n{line(table.header)}\\midrule\n{head}{body}\\bottomrule\n\\end{{{kind}}}\n{notes}\\par}}\n"
    )


def rtf_text(text: str) -> str:
    """Anything but plain ASCII goes as its signed UTF-16 units."""
    text = _MINUS.sub("\u2212", _one_line(text))  # a line may break after a hyphen, and leave the number without it
    units = np.frombuffer(text.encode("utf-16-le", "replace"), "<i2")
    return "".join(chr(unit) if 32 <= unit < 127 and chr(unit) not in "\\{}" else f"\\u{unit}?" for unit in units)


def rtf_paragraph(text: str, lead: str = "", points: int = 11) -> str:
    """The `lead` is in bold."""
    bold = f"{{\\b {rtf_text(lead)}}} " if lead else ""
    return f"\\pard\\sb100\\sa60\\fs{2 * points} {bold}{rtf_text(text)}\\par\n"


def as_rtf(table: Table, label: str) -> str:
    edges = np.rint(RTF_WIDTH * table.shares().cumsum()).astype(int).tolist()

    def row(cells: Iterable[str], ends: Sequence[int], style: str = "", rules: str = "") -> str:
        borders = "".join(f"\\clbrdr{side}\\brdrs" for side in rules)
        texts = "".join(f"\\pard\\intbl\\fs16{{{style} {rtf_text(cell)}}}\\cell" for cell in cells)
        return "\\trowd\\trgaph40" + "".join(f"{borders}\\cellx{end}" for end in ends) + f"{texts}\\row\n"

    rows = [row(table.header, edges, "\\b", "tb")]
    for heading, lines in table.printed():
        rows += [row([heading], edges[-1:], "\\i")] if heading else []
        rows += [row(line, edges, "\\b0", "b" * (line is lines[-1])) for line in lines]
    notes = [rtf_paragraph(note, points=9) for note in table.notes]
    return "".join([rtf_paragraph(table.caption, label), *rows, *notes, rtf_paragraph("")])


def rtf_document(parts: Iterable[str]) -> str:
    margins = "\\paperw11906\\paperh16838\\margl1440\\margr1440"
    return f"{{\\rtf1\\ansi\\uc1\\deff0{{\\fonttbl{{\\f0 Times New Roman;}}}}{margins}\n{''.join(parts)}}}\n"
