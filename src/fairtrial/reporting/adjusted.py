"""Each adjusted contrast beside the raw one."""

from math import isnan

from fairtrial.evaluation.rows import Row, notes_of
from fairtrial.reporting import words
from fairtrial.reporting.footnotes import Footnotes
from fairtrial.reporting.html import Html, grid, join, tag
from fairtrial.reporting.judged import Judged

READING = (
    "A contrast is one group's figure minus another's. The adjusted one gives both groups the same mix of the columns "
    "named. If it is much nearer 0, those columns can account for the gap, which does not show that they cause it. "
    "Brackets hold 95% intervals."
)


def pairs(judged: Judged) -> list[tuple[Row, Row]]:
    """(raw, adjusted), of the estimates: those that a claim is about, or else the whole task's main metrics."""

    def key(row: Row) -> tuple[str, ...]:
        return row.condition, row.arm, row.finding, row.metric, row.attribute

    rows = [row for own in judged.by_finding.values() for row in own]
    raw = {(*key(row), row.group): row for row in rows if not row.adjusted}
    claimed = {(row.finding, row.metric, row.attribute) for row in judged.claimed if row.adjusted}
    main = {*judged.view.shown, judged.view.mapped}
    found = []
    for row in (row for row in rows if row.adjusted):
        wanted = (row.finding, row.metric, row.attribute) in claimed or (not row.finding and row.metric in main)
        if wanted and (beside := raw.get((*key(row), row.group.rpartition(", adjusted for ")[0]))):
            found.append((beside, row))
    return sorted(found, key=lambda pair: (pair[1].finding, pair[1].metric, pair[1].attribute) not in claimed)


def contrast(raw: Row) -> str:
    return f"{words.measure(raw.metric, raw.finding)}: {raw.attribute} {words.minus(raw.group)}"


def section(judged: Judged) -> Html:
    shown = [pair for pair in pairs(judged) if pair[0].arm in judged.table_arms]
    if not shown:
        return Html()
    notes, lines = Footnotes([]), []
    for raw, adjusted in shown:
        names = words.capitalised(contrast(raw)), words.model(raw.arm, raw.condition)
        marked = join([_figure(adjusted), notes.mark(note for note in notes_of(adjusted) if note not in notes_of(raw))])
        lines.append([*names, _figure(raw), marked, adjusted.adjusted])
    table = grid(["Contrast", "Model", "Raw", "Adjusted", "For"], lines, [2, 3], "figures")
    heading = tag("h2", "Is a gap explained by other columns?")
    return join([heading, tag("p", READING, css="scope"), tag("div", table, css="tall"), notes.listed()])


def _figure(row: Row) -> Html:
    if isnan(row.value):
        return tag("span", "undefined", css="muted")
    ends = "" if isnan(row.low) else f"({row.low:+z.3f} to {row.high:+z.3f})"
    return join([f"{row.value:+z.3f} ", tag("span", ends, css="interval")])
