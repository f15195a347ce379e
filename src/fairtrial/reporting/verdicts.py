"""An evaluation as HTML: its claims, its comparisons and its estimates."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from fairtrial.config.errors import counted
from fairtrial.config.remarks import Remark, as_text
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.results import Evaluation, notes_of, warnings_of
from fairtrial.reporting import answer, bars, words
from fairtrial.reporting.groups import GAP_NAMES, within_noise
from fairtrial.reporting.html import (
    Html,
    bullets,
    by_condition,
    folded,
    fragment,
    grid,
    join,
    nothing,
    number,
    table,
    tag,
)

_READING = (
    f"{bars.LEGEND} Pictures of one metric share a scale. A verdict says whether the two differ at all: better, worse, "
    "equivalent (the difference lies within the margin) or inconclusive. A p-value is the chance of so large a "
    "difference between equal models, and Holm's correction allows for testing several."
)


class _Footnotes:
    """Numbers the notes of one table, so that each is spelled out once."""

    def __init__(self, said: Iterable[Remark]) -> None:
        self.said = set(said)
        self.numbers: dict[Remark, int] = {}

    def mark(self, remarks: Iterable[Remark]) -> Html:
        notes = [note for note in remarks if note not in self.said]
        marks = sorted({self.numbers.setdefault(note, len(self.numbers) + 1) for note in notes})
        return tag("sup", f"[{','.join(map(str, marks))}]", title=as_text(notes)) if marks else Html()

    def listed(self) -> Html:
        return tag("ol", *(tag("li", note) for note in self.numbers), css="notes") if self.numbers else Html()


def _in_every(lists: Iterable[list[Remark]]) -> list[Remark]:
    first, *others = lists
    return [remark for remark in first if all(remark in other for other in others)]


def _badge(verdict: str) -> Html:
    return tag("span", verdict.replace("_", " "), css=f"badge {verdict}")


def _against(row: Any) -> str:
    return row.control or f"{row.control_value:g}".replace("nan", "its target")


def claims_section(evaluation: Evaluation) -> str:
    """Each claim with all its comparisons and warnings."""
    if evaluation.claims.empty:
        return nothing("No claim was declared, so there is no verdict.")
    cards = [
        tag(
            "section",
            tag("h3", answer.badge(claim.outcome), " ", answer.statement(claim)),
            tag("p", answer.sentence(claim, rows, row)),
            _forest(rows, said=warnings_of(claim)),
            bullets(warnings_of(claim), "warnings"),
        )
        for claim, rows, row in answer.decided(evaluation)
    ]
    return fragment(*cards, tag("p", _READING, css="muted"))


def claim_lines(evaluation: Evaluation, heading: Html) -> Iterator[list[Html]]:
    """For each claim: itself, the comparison that decides it, and its outcome with that comparison's warnings."""
    for claim, rows, row in answer.decided(evaluation):
        picture = bars.bar(row, bars.reach(rows.loc[[row.Index]]), claim.outcome)
        kinds = ", ".join(dict.fromkeys(warning.kind for warning in warnings_of(row)))
        yield [
            join([heading, " ", claim.statement]),
            join([picture, tag("small", f"{words.quantity(row)}, {row.arm} minus {_against(row)}")]),
            _effect(row),
            join([answer.badge(claim.outcome), tag("small", words.outcome(row)), tag("small", kinds, css="caution")]),
        ]


def comparisons_section(evaluation: Evaluation) -> str:
    """A forest plot of every comparison, by pair of arms."""
    if evaluation.comparisons.empty:
        return nothing("No arms were compared.")
    blocks = []
    pairs = evaluation.comparisons.groupby(["condition", "arm", "control"], sort=False)
    for place, ((condition, arm, control), rows) in enumerate(pairs):
        shared = _in_every(map(warnings_of, rows.itertuples()))
        scopes = [
            folded(attribute or "overall", _forest(part, shared, pair=False), shown=not attribute or len(rows) < 25)
            for attribute, part in rows.groupby("attribute", sort=False)
        ]
        title = (f"{arm} against {control}" if control else f"{arm} alone") + (f", {condition}" if condition else "")
        blocks.append(folded(title, bullets(shared, "warnings"), *scopes, shown=place == 0))
    caution = (
        "A row with no claim is exploratory: its p is not corrected, so up to 1 in 20 shows a difference by chance."
    )
    return fragment(tag("p", f"{caution} {_READING}", css="muted"), *blocks)


def _forest(rows: pd.DataFrame, said: list[Remark], *, pair: bool = True) -> Html:
    notes = _Footnotes(said)
    reach = {metric: bars.reach(own) for metric, own in rows.groupby("metric")}
    lines = []
    for row in rows.itertuples():
        facts = [f"{row.arm} against {_against(row)}", row.condition] if pair else ["claimed" if row.claim else ""]
        facts.append(f"{row.aim} is better" if row.aim else "")
        what = join([tag("b", words.quantity(row)), tag("small", ", ".join(filter(None, facts)))])
        # A claimed row takes the colour of its outcome, which a verdict may seem to contradict.
        result = join([answer.badge(row.outcome), f" {row.verdict}"]) if row.claim else _badge(row.verdict)
        verdict = [result, notes.mark([*notes_of(row), *warnings_of(row)]), tag("small", _evidence(row))]
        picture = bars.bar(row, reach[row.metric], row.outcome if row.claim else row.verdict)
        lines.append([what, picture, _effect(row), join(verdict)])
    return join(
        [grid(["Comparison", "", "Difference (95% interval)", "Verdict"], lines, [2], "forest"), notes.listed()]
    )


def _effect(row: Any) -> Html:
    if pd.isna(row.difference):
        return Html("undefined")
    interval = "" if pd.isna(row.low) else f" ({row.low:+z.3f} to {row.high:+z.3f})"
    floors = "" if pd.isna(row.noise_floor) else f"noise floors {row.arm_floor:.3f} and {row.control_floor:.3f}"
    values = f"{row.arm_value:z.3f} against {row.control_value:z.3f}"
    return join([tag("b", f"{row.difference:+z.3f}"), interval, tag("small", values), tag("small", floors)])


def _evidence(row: Any) -> str:
    if pd.isna(row.p):
        return ""
    name, p = ("p", row.p) if pd.isna(row.p_holm) else ("Holm p", row.p_holm)
    text = f"{name} {'< 0.001' if p < 0.001 else f'= {p:.3f}'}, {counted(row.seeds, 'seed')}"
    if pd.notna(row.runs) and row.runs > row.seeds:
        text += f" of {row.runs // row.seeds} folds"
    if row.verdict == "inconclusive" and METRICS[row.metric].is_gap and max(abs(row.low), abs(row.high)) < row.margin:
        text += ". It lies within the margin, but a gap is never called equivalent, as noise inflates it"
    elif row.verdict == "inconclusive" and p >= 0.05:
        text += f". Could detect {row.detectable:.3f}; more {row.more} would help most"
    return text


def estimates_section(evaluation: Evaluation) -> str:
    """Each arm overall; then, per attribute, its gaps beside their noise floors and its groups with their counts."""
    reading = (
        "Means over seeds, each above its 95% interval over seeds and subjects. "
        "A seed is one repeat of the training. The floor is the gap that groups of these sizes would show on average "
        "if they were truly equal, and a contrast is one group's figure minus another's."
    )
    blocks = {name: _estimates(rows) for name, rows in evaluation.estimates.groupby("condition", sort=False)}
    return fragment(tag("p", reading, css="muted"), by_condition(blocks))


def gaps_section(evaluation: Evaluation, arms: list[str]) -> str:
    """Whether each arm's gaps in sensitivity and specificity are more than noise."""
    rows = evaluation.estimates
    lines = []
    for row in rows[rows.metric.isin(GAP_NAMES) & rows.arm.isin(arms) & rows.low.notna()].itertuples():
        quiet = within_noise(row)
        what = [f"{row.arm} {row.condition}".strip(), row.attribute, GAP_NAMES[row.metric]]
        lines.append(
            [*what, _estimate(row, _Footnotes(notes_of(row)), []), "within it" if quiet else tag("b", "above it")]
        )
    if not lines:
        return Html()
    shown = grid(["arm", "attribute", "gap in", "between groups", "against the noise floor"], lines, [3])
    return fragment(folded("Does a gap stand above the noise floor?", shown, shown=len(lines) <= 16))


def _estimates(rows: pd.DataFrame) -> Html:
    overall = rows[rows.attribute == ""]
    said = [warning for row in overall.itertuples() for warning in warnings_of(row)]
    blocks = [_pivot(overall, ["arm"], said), bullets(said, "warnings")]
    for place, (attribute, part) in enumerate(rows[rows.attribute != ""].groupby("attribute", sort=False)):
        gaps = part[part.metric.isin(ATTRIBUTE_METRICS)]
        groups = part.drop(gaps.index)
        few = rows.arm.nunique() <= 4
        tables = [
            _pivot(gaps, ["arm"], said),
            folded("Groups and contrasts", _pivot(groups, ["arm", "group"], said), shown=few),
        ]
        blocks.append(folded(f"By {attribute}", *tables, shown=place == 0))
    return join(blocks)


def _pivot(rows: pd.DataFrame, keys: list[str], said: list[Remark]) -> Html:
    """One line per `keys` and one column per metric."""
    notes = _Footnotes(said)
    metrics = list(dict.fromkeys(rows.metric))
    metrics = [name for name in metrics if METRICS[name].repeats not in metrics]
    rows = rows[rows.metric.isin(metrics)]
    lines = []
    for names, part in rows.groupby(keys, sort=False):
        # What holds for a whole line is marked once, at its name.
        common = _in_every(map(notes_of, part.itertuples()))
        name = join([names[-1], notes.mark(common)])
        cells = {row.metric: _estimate(row, notes, common) for row in part.itertuples()}
        counts = join([number(part.subjects.iloc[0]), tag("small", f"{part.cases.iloc[0]:,} cases")])
        lines.append([*names[:-1], name, counts, *(cells.get(metric, "") for metric in metrics)])
    arrows = {1: " \u2191", -1: " \u2193", 0: ""}
    header = [
        tag("abbr", METRICS[name].name + arrows[METRICS[name].direction], title=METRICS[name].meaning)
        for name in metrics
    ]
    numeric = range(len(keys), len(keys) + 1 + len(metrics))
    return join([grid([*keys, "subjects", *header], lines, numeric, "estimates"), notes.listed()])


def _estimate(row: Any, notes: _Footnotes, common: list[Remark]) -> Html:
    mark = notes.mark(note for note in notes_of(row) if note not in common)
    if pd.isna(row.value):
        return join([tag("span", "undefined", css="muted"), mark])
    lines = [
        "" if pd.isna(row.low) else f"{row.low:z.3f}, {row.high:z.3f}",
        "" if pd.isna(row.noise_floor) else f"floor {row.noise_floor:.3f}",
    ]
    return join([f"{row.value:z.3f}", mark, *(tag("small", line) for line in lines if line)])


def glossary() -> Html:
    rows = [(metric.name, metric.meaning, key, metric.formula, metric.aim) for key, metric in METRICS.items()]
    note = "With more than two classes, AUC, rates and gaps are means over the classes, each set against the rest."
    shown = table(pd.DataFrame(rows, columns=["metric", "meaning", "key", "formula", "better"]))
    return fragment(tag("p", note, css="muted"), shown)
