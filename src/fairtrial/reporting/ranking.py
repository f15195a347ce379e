"""Three or more arms in order, with the uncertainty of each rank."""

from fairtrial.config.errors import joined
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row
from fairtrial.reporting import groups, words
from fairtrial.reporting.html import Html, grid, join, tag
from fairtrial.reporting.judged import Judged

READING = "Possible ranks, and the figures in brackets, are 95% intervals."


def summary(rows: list[Row]) -> str:
    """`rows` are in the order of their ranks."""
    best, *others = rows
    leads = f"{best.arm} ranks first by the {METRICS[best.metric].name}"
    if close := [row.arm for row in others if row.rank_low == 1]:
        return f"{leads}, but {joined(close)} cannot be told from the best."
    return f"{leads}, and every other model is shown not to be the best."


def ranks(row: Row) -> str:
    return str(row.rank_low) if row.rank_low == row.rank_high else f"{row.rank_low} to {row.rank_high}"


def section(judged: Judged) -> Html:
    if not (rows := judged.ranked):
        return Html()
    lines = []
    for row in rows:
        name = tag("b", row.arm) if row.rank_low == 1 else row.arm
        lines.append([row.rank, name, groups.figure(row, digits=3), ranks(row), _bar(row, len(rows))])
    header = ["Rank", "Model", words.capitalised(METRICS[rows[0].metric].name), "Possible ranks", ""]
    under = f" This is {words.under(rows[0].condition)}." if rows[0].condition else ""
    reading = f"{READING} A model in bold may be the best.{under}"
    said = tag("p", tag("b", summary(rows)), " ", reading, css="scope")
    return join([tag("h2", "Ranking"), said, grid(header, lines, [0, 2, 3], "ranking")])


def _bar(row: Row, arms: int) -> Html:
    def x(rank: int) -> str:
        return f"{100 * (rank - 0.5) / arms:.1f}%"

    tone = "#0064a0" if row.rank_low == 1 else "#56606e"
    line = tag("line", x1=x(row.rank_low), x2=x(row.rank_high), y1=7, y2=7, stroke=tone, stroke_width=2)
    return tag("svg", line, tag("circle", cx=x(row.rank), cy=7, r=4, fill=tone), height=14, aria_hidden="true")
