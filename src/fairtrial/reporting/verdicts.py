"""An evaluation as HTML: its claims, its comparisons and its estimates."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from fairtrial.errors import counted
from fairtrial.evaluation.metrics import DEFINITIONS
from fairtrial.evaluation.results import Evaluation, deciding, notes_of, reasons_undefined, warnings_of
from fairtrial.evaluation.settings import ATTRIBUTE_METRICS
from fairtrial.evaluation.warnings import Caution
from fairtrial.remarks import Remark
from fairtrial.reporting.html import Html, bullets, by_condition, folded, fragment, grid, join, number, tag

_VERDICTS = ("better", "worse", "equivalent", "inconclusive", "undefined")
_SENTENCES = {
    ("holds", "better"): "The claim holds: the arm is better than its {other}.",
    ("holds", "no_worse"): "The claim holds: any loss against the {other} is smaller than the margin of {margin:g}.",
    ("holds", "equivalent"): "The claim holds: the difference lies within the margin of {margin:g}.",
    ("ruled_out", "better"): "The claim is ruled out: any gain is smaller than the margin of {margin:g}.",
    ("ruled_out", "worse"): "The claim is ruled out: the arm is worse than its {other}.",
    ("ruled_out", "no_worse"): "The claim is ruled out: the loss is larger than the margin of {margin:g}.",
    ("ruled_out", "equivalent"): "The claim is ruled out: the difference is larger than the margin of {margin:g}.",
}
_OPEN = "This trial does not settle the claim, either way."
_READING = (
    "Each bar is the 95% interval of the arm minus its control or target, the vertical line is no difference, and a "
    "shaded band is the margin, against which the 90% interval counts. Bars of one metric share a scale."
)


class _Footnotes:
    """Numbers the notes of one table, so that each is spelled out once."""

    def __init__(self, said: Iterable[str]) -> None:
        self.said = set(said)
        self.numbers: dict[str, int] = {}

    def mark(self, remarks: Iterable[str]) -> Html:
        notes = [note for note in remarks if note not in self.said]
        marks = sorted({self.numbers.setdefault(note, len(self.numbers) + 1) for note in notes})
        return tag("sup", f"[{','.join(map(str, marks))}]", title="; ".join(notes)) if marks else Html()

    def listed(self) -> Html:
        return tag("ol", *(tag("li", note) for note in self.numbers), css="notes") if self.numbers else Html()


def _in_every(lists: Iterable[list[Remark]]) -> list[Remark]:
    first, *others = lists
    return [remark for remark in first if all(remark in other for other in others)]


def _badge(verdict: str) -> Html:
    return tag("span", verdict.replace("_", " "), css=f"badge {verdict}")


def _sentence(row: Any) -> str:
    """Of the comparison that decides a claim."""
    if row.outcome == "open":
        return _OPEN
    lost = row.outcome == "ruled_out" and row.expect == "better" and (row.verdict == "worse" or pd.isna(row.margin))
    sentence = _SENTENCES[row.outcome, "worse" if lost else row.expect]
    return sentence.format(other="control" if row.control else "target", margin=row.margin)


def _against(row: Any) -> str:
    return row.control or f"{row.control_value:g}".replace("nan", "its target")


def claims_section(evaluation: Evaluation) -> str:
    """Each claim with its verdict in a sentence, the effects behind it, and its warnings."""
    if evaluation.claims.empty:
        return fragment(tag("p", "No claim was declared, so there is no verdict."))
    cards = []
    for claim in evaluation.claims.itertuples():
        rows = evaluation.comparisons[evaluation.comparisons.claim == claim.claim]
        counts = rows.verdict.value_counts()
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _VERDICTS if verdict in counts)
        row = next(deciding(rows, claim.verdict, claim.outcome).itertuples())
        sentences = [_sentence(row), f"Its {len(rows)} comparisons: {tally}." if len(rows) > 1 else ""]
        if claim.verdict == "undefined" and claim.outcome == "open":
            sentences.append(f"Why: {'; '.join(reasons_undefined(rows))}.")
        elif claim.reason:
            sentences.append(f"Why: {claim.reason}.")
        if claim.verdict != "undefined" and (rows.runs.fillna(rows.seeds) == 1).any():
            sentences.append("It compares single runs: it speaks of these models, not of the methods that made them.")
        cards.append(
            tag(
                "section",
                tag("h3", f"Claim: {claim.statement}"),
                tag("p", _badge(claim.outcome), " ", " ".join(filter(None, sentences))),
                _forest(rows, said=warnings_of(claim)),
                bullets(warnings_of(claim), "warnings"),
                css=f"claim {claim.outcome}",
            )
        )
    return fragment(*cards, tag("p", _READING, css="muted"))


def claim_lines(evaluation: Evaluation, heading: Html) -> Iterator[list[Html]]:
    """For each claim: itself, the effect that decides it, and its verdict in a sentence with the kinds of warning."""
    for claim in evaluation.claims.itertuples():
        rows = evaluation.comparisons[evaluation.comparisons.claim == claim.claim]
        row = next(deciding(rows, claim.verdict, claim.outcome).itertuples())
        what = " ".join(filter(None, (row.metric, row.attribute, row.group, row.condition)))
        among = f", the deciding one of {len(rows)}" if len(rows) > 1 else ""
        reach = rows.loc[[row.Index], ["difference", "low", "high", "margin"]].abs().max(axis=None)
        kinds = ", ".join(dict.fromkeys(warning.kind for warning in warnings_of(claim)))
        yield [
            join([heading, " ", claim.statement]),
            join([_bar(row, reach), tag("small", f"{what}, {row.arm} minus {_against(row)}{among}")]),
            _effect(row),
            join([_badge(claim.outcome), tag("small", _sentence(row)), tag("small", kinds, css="caution")]),
        ]


def comparisons_section(evaluation: Evaluation) -> str:
    """A forest plot of every comparison, by pair of arms."""
    if evaluation.comparisons.empty:
        return fragment(tag("p", "No arms were compared."))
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
    reach = rows[["difference", "low", "high", "margin"]].abs().max(axis=1).groupby(rows.metric).max()
    lines = []
    for row in rows.itertuples():
        subject = ", ".join(filter(None, (row.metric, row.attribute if pair else "", row.group)))
        facts = [f"{row.arm} against {_against(row)}", row.condition] if pair else ["claimed" if row.claim else ""]
        facts.append(f"{row.aim} is better" if row.aim else "")
        what = join([tag("b", subject), tag("small", ", ".join(filter(None, facts)))])
        verdict = [_badge(row.verdict), notes.mark([*notes_of(row), *warnings_of(row)]), tag("small", _evidence(row))]
        lines.append([what, _bar(row, reach[row.metric]), _effect(row), join(verdict)])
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
    if row.verdict == "inconclusive" and p >= 0.05:
        text += f". Could detect {row.detectable:.3f}; more {row.more} would help most"
    return text


def _bar(row: Any, reach: float) -> Html:
    if pd.isna(row.difference):
        return Html()

    def x(value: float) -> str:
        return f"{50 + 47 * value / (reach or 1):.1f}%"

    marks = []
    if not pd.isna(row.margin):
        marks.append(tag("line", x1=x(-row.margin), x2=x(row.margin), y1=11, y2=11, stroke="#e3e7ec", stroke_width=22))
    marks.append(tag("line", x1="50%", x2="50%", y1=0, y2=22, stroke="#1c2430"))
    tone = "var(--tone, #56606e)"
    if not pd.isna(row.low):
        marks.append(tag("line", x1=x(row.low), x2=x(row.high), y1=11, y2=11, stroke=tone, stroke_width=3))
    marks.append(tag("circle", cx=x(row.difference), cy=11, r=5, fill=tone))
    return tag("svg", *marks, css=row.verdict, height=22, aria_hidden="true")


def estimates_section(evaluation: Evaluation) -> str:
    """Each arm overall; then, per attribute, its gaps beside their noise floors and its groups with their counts."""
    reading = (
        "Means over seeds, each above its 95% interval over seeds and subjects. "
        "The floor is the gap that groups of these sizes would show on average if they were truly equal."
    )
    blocks = {name: _estimates(rows) for name, rows in evaluation.estimates.groupby("condition", sort=False)}
    return fragment(tag("p", reading, css="muted"), by_condition(blocks))


def gaps_section(evaluation: Evaluation, arms: list[str]) -> str:
    """Whether each arm's gaps in sensitivity and specificity are more than noise."""
    names = {"tpr_gap": "sensitivity", "fpr_gap": "specificity"}
    rows = evaluation.estimates
    lines = []
    for row in rows[rows.metric.isin(names) & rows.arm.isin(arms) & rows.low.notna()].itertuples():
        quiet = any(note.kind == Caution.WITHIN_NOISE for note in notes_of(row))
        what = [f"{row.arm} {row.condition}".strip(), row.attribute, names[row.metric]]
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
    if "sensitivity" in metrics:  # the same figures under their other names
        rows, metrics = (
            rows[~rows.metric.isin(("tpr", "fpr"))],
            [name for name in metrics if name not in ("tpr", "fpr")],
        )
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
        tag("abbr", name.replace("_", "_\u200b") + arrows[DEFINITIONS[name].direction], title=DEFINITIONS[name].formula)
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
