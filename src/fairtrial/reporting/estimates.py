"""Every estimate of every arm as tables, and what the metrics mean."""

import pandas as pd

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.rows import Row, grouped, notes_of, warnings_of
from fairtrial.reporting import ranking, words
from fairtrial.reporting.answer import leads_with_ranking
from fairtrial.reporting.footnotes import Footnotes, in_every
from fairtrial.reporting.frames import number, table
from fairtrial.reporting.groups import within_noise
from fairtrial.reporting.html import Html, bullets, by_condition, folded, fragment, grid, join, tag
from fairtrial.reporting.judged import Judged


def estimates_section(judged: Judged) -> Html:
    """Each arm overall; then, per attribute, its gaps beside their noise floors and its groups with their counts."""
    reading = (
        f"Means over seeds, each above its 95% interval over seeds and {judged.counted}. "
        "A seed is one repeat of the training. The floor is the gap that groups of these sizes would show on average "
        "if they were truly equal, and a contrast is one group's figure minus another's."
    )
    conditions = grouped(judged.estimates, lambda row: row.condition)
    blocks = {name: _estimates(judged, rows) for name, rows in conditions.items()}
    others = "Every metric of each part of the task is in estimates.csv." if judged.view.parts else ""
    ranked = Html() if leads_with_ranking(judged) else ranking.section(judged)
    return fragment(tag("p", reading, " ", others, css="muted"), by_condition(blocks), ranked)


def gaps_section(judged: Judged) -> Html:
    """Whether each arm's main gaps are more than noise."""
    gaps = judged.view.gaps
    rows = [row for row in judged.estimates if row.metric in gaps and row.arm in judged.headline_arms]
    lines = []
    for row in (row for row in rows if pd.notna(row.low)):
        standing = "within it" if within_noise(row) else tag("b", "above it")
        what = [words.model(row.arm, row.condition), row.attribute, gaps[row.metric]]
        lines.append([*what, _estimate(row, Footnotes(notes_of(row)), []), standing])
    if not lines:
        return Html()
    shown = grid(["arm", "attribute", "gap in", "between groups", "against the noise floor"], lines, [3])
    return fragment(folded("Does a gap stand above the noise floor?", shown, shown=len(lines) <= 16))


def _estimates(judged: Judged, rows: list[Row]) -> Html:
    by_attribute = grouped(rows, lambda row: row.attribute)
    overall, few = by_attribute.pop(""), len({row.arm for row in rows}) <= 4
    said = [warning for row in overall for warning in warnings_of(row)]
    blocks = [_pivot(judged, overall, ["arm"], said), bullets(said, "warnings")]
    for place, (attribute, part) in enumerate(by_attribute.items()):
        gaps = [row for row in part if row.metric in ATTRIBUTE_METRICS]
        groups = [row for row in part if row.metric not in ATTRIBUTE_METRICS]
        tables = [
            _pivot(judged, gaps, ["arm"], said),
            folded("Groups and contrasts", _pivot(judged, groups, ["arm", "group"], said), shown=few),
        ]
        blocks.append(folded(f"By {attribute}", *tables, shown=place == 0))
    return join(blocks)


def _pivot(judged: Judged, rows: list[Row], keys: list[str], said: list[Remark]) -> Html:
    """One line per `keys` and one column per metric."""
    notes = Footnotes(said)
    metrics = list(dict.fromkeys(row.metric for row in rows))
    metrics = [name for name in metrics if METRICS[name].repeats not in metrics]
    rows = [row for row in rows if row.metric in metrics]
    lines = []
    for names, part in grouped(rows, lambda row: tuple(getattr(row, key) for key in keys)).items():
        # What holds for a whole line is marked once, at its name.
        common = in_every(map(notes_of, part))
        name = join([names[-1], notes.mark(common)])
        cells = {row.metric: _estimate(row, notes, common) for row in part}
        counts = join([number(part[0].subjects), tag("small", f"{part[0].cases:,} cases")])
        lines.append([*names[:-1], name, counts, *(cells.get(metric, "") for metric in metrics)])
    arrows = {1: " \u2191", -1: " \u2193", 0: ""}
    header = [
        tag("abbr", METRICS[name].name + arrows[judged.view.direction(name)], title=METRICS[name].meaning)
        for name in metrics
    ]
    numeric = range(len(keys), len(keys) + 1 + len(metrics))
    return join([grid([*keys, judged.counted, *header], lines, numeric, "estimates"), notes.listed()])


def _estimate(row: Row, notes: Footnotes, common: list[Remark]) -> Html:
    mark = notes.mark(note for note in notes_of(row) if note not in common)
    if pd.isna(row.value):
        return join([tag("span", "undefined", css="muted"), mark])
    lines = [
        "" if pd.isna(row.low) else f"{row.low:z.3f}, {row.high:z.3f}",
        "" if pd.isna(row.noise_floor) else f"floor {row.noise_floor:.3f}",
    ]
    return join([f"{row.value:z.3f}", mark, *(tag("small", line) for line in lines if line)])


def glossary(judged: Judged | None = None) -> Html:
    """Of the metrics that were taken, or else of all."""
    taken = {row.metric for own in judged.by_finding.values() for row in own} if judged else METRICS
    aims = {1: "higher", -1: "lower", 0: "neither"}
    rows = [
        (metric.name, metric.meaning, key, metric.formula, aims[judged.view.direction(key)] if judged else metric.aim)
        for key, metric in METRICS.items()
        if key in taken
    ]
    note = "With more than two classes, AUC, rates and gaps are means over the classes, each set against the rest."
    shown = table(pd.DataFrame(rows, columns=["metric", "meaning", "key", "formula", "better"]))
    return fragment(tag("p", note, css="muted") if not judged or judged.view.classes else "", shown)
