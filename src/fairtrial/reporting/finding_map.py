"""The picture of findings by groups, which shows where a model under-diagnoses."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import isnan

import numpy as np

from fairtrial.config.errors import counted, joined
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row, grouped
from fairtrial.evaluation.statistics.inference import holm
from fairtrial.reporting import groups, words
from fairtrial.reporting.effects import LEVEL
from fairtrial.reporting.html import Html, folded, join, tag
from fairtrial.reporting.judged import Judged

MARK = "\u25cf"
BEHIND, AHEAD = "#D55E00", "#0072B2"  # of the first group of a contrast
COLOURS = "In orange the first group did worse, and in blue the second."
NAMED_CELLS = 3

Column = tuple[str, str, str]  # an attribute, and the two groups of a contrast


@dataclass(frozen=True)
class Tile:
    row: Row  # of the estimates
    column: Column
    p_holm: float  # corrected over the picture's cells
    lead: float  # of the first group, in the metric's better direction

    @property
    def beyond_chance(self) -> bool:
        return self.p_holm < LEVEL

    @property
    def text(self) -> str:
        return f"{self.row.value:+z.3f}" + (f" {MARK}" if self.beyond_chance else "")

    @property
    def colour(self) -> str:
        return BEHIND if self.lead < 0 else AHEAD


@dataclass(frozen=True)
class FindingMap:
    """One arm's contrasts. A contrast that has too few subjects for a test has no cell."""

    condition: str
    arm: str
    findings: list[str]
    columns: list[Column]
    cells: dict[tuple[str, Column], Tile]

    @cached_property
    def marked(self) -> list[Tile]:
        """From the largest down."""
        return sorted((cell for cell in self.cells.values() if cell.beyond_chance), key=lambda cell: -abs(cell.lead))

    def strength(self, cell: Tile) -> float:
        """Of a cell's colour. Small groups give large differences by chance, so those stay pale."""
        return 0.25 + 0.35 * abs(cell.lead / self.marked[0].lead) if cell.beyond_chance else 0.06


def maps(judged: Judged) -> list[FindingMap]:
    """Of the headline arms, where there are several findings."""
    parts, metric = judged.view.findings, judged.view.mapped
    if parts is None or len(parts.names) < 2:
        return []
    rows = [row for name in parts.names for row in judged.by_finding.get(name, []) if row.metric == metric]
    rows = [row for row in rows if row.arm in judged.headline_arms and row.condition in judged.page_conditions]
    found = []
    for (condition, arm), own in grouped(rows, lambda row: (row.condition, row.arm)).items():
        sides = groups.contrasts(own)
        tested = [row for row in own if (row.attribute, row.group) in sides and not isnan(row.p)]
        cells = {}
        for row, p_holm in zip(tested, holm(np.array([row.p for row in tested])), strict=True):
            column = (row.attribute, *sides[row.attribute, row.group])
            cells[row.finding, column] = Tile(row, column, p_holm, judged.view.direction(metric) * row.value)
        if cells:
            # A phone shows only the first columns, so the attributes with most marks come first.
            marks = Counter(cell.row.attribute for cell in cells.values() if cell.beyond_chance)
            attributes = sorted(dict.fromkeys(row.attribute for row in own), key=lambda name: -marks[name])
            columns = sorted(dict.fromkeys(column for _, column in cells), key=lambda one: attributes.index(one[0]))
            found.append(FindingMap(condition, arm, list(parts.names), columns, cells))
    return sorted(found, key=lambda one: judged.headline_arms.index(one.arm))


def summary(judged: Judged, one: FindingMap) -> str:
    marked = one.marked
    tested = f"the {counted(len(one.cells), 'contrast')} in the {METRICS[judged.view.mapped].name} of {one.arm}"
    if not marked:
        return f"None of {tested} is beyond chance, which does not show that the groups are served alike."
    named = []
    for cell in marked[:NAMED_CELLS]:
        attribute, first, second = cell.column
        size = words.interval(cell.row.value, cell.row.low, cell.row.high, "+")
        behind = first if cell.lead < 0 else second
        named.append(f"{cell.row.finding} for {attribute} {behind}, where {first} minus {second} is {size}")
    count = f"{len(marked)} {'is' if len(marked) == 1 else 'are'}"
    return f"Of {tested}, {count} beyond chance. {judged.view.most_behind}: {'; '.join(named)}."


def reading(judged: Judged) -> str:
    metric = METRICS[judged.view.mapped]
    return (
        f"A cell is one group's {metric.name} minus another's. The {metric.name} is {metric.meaning}. "
        f"{COLOURS} {MARK} marks a cell that is beyond chance after Holm's correction over its picture. A dash stands "
        f"for too few {judged.counted}."
    )


def section(judged: Judged) -> Html:
    if not (found := maps(judged)):
        return Html()
    assert judged.view.findings
    noun = judged.view.findings.noun
    first, *others = (join([tag("p", tag("b", summary(judged, one)), css="scope"), _picture(one)]) for one in found)
    further = [
        folded(f"{words.model(one.arm, one.condition)}: {len(one.marked) or 'none'} beyond chance", own)
        for one, own in zip(found[1:], others, strict=True)
    ]
    drawn = {column[0] for one in found for column in one.columns}
    absent = [name for name in dict.fromkeys(row.attribute for row in judged.estimates) if name not in {"", *drawn}]
    lacking = f" No contrast of {joined(absent)} was tested: name one to draw it." if absent else ""
    legend = tag("p", reading(judged) + lacking, css="muted terms")
    return join([tag("h2", f"{words.capitalised(noun)}s by groups"), first, legend, *further])


def _picture(one: FindingMap) -> Html:
    by_attribute = grouped(one.columns, lambda column: column[0])
    attributes = [tag("th", name, colspan=len(own)) for name, own in by_attribute.items()]
    contrasts = [tag("th", first, tag("small", f"minus {second}")) for _, first, second in one.columns]
    head = tag("thead", tag("tr", tag("td", rowspan=2), *attributes), tag("tr", *contrasts))
    lines = [
        tag("tr", tag("th", name, scope="row"), *(_cell(one, one.cells.get((name, column))) for column in one.columns))
        for name in one.findings
    ]
    return tag("div", tag("table", head, tag("tbody", *lines), css="map"), css="scroll", tabindex=0)


def _cell(one: FindingMap, cell: Tile | None) -> Html:
    if cell is None:
        return tag("td", "\u2013")
    row, opacity = cell.row, round(255 * one.strength(cell))
    title = f"{words.interval(row.value, row.low, row.high, '+')}, Holm p {words.equals(cell.p_holm)}"
    style = f"background:{cell.colour}{opacity:02x}"
    return tag("td", cell.text, css="marked" if cell.beyond_chance else "", style=style, title=title)
