"""An evaluation as HTML: its claims and its comparisons."""

import pandas as pd

from fairtrial.config.errors import counted
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row, grouped, notes_of, warnings_of
from fairtrial.reporting import bars, claims, words
from fairtrial.reporting.effects import effect_of, is_contrast, level_of
from fairtrial.reporting.footnotes import Footnotes, in_every
from fairtrial.reporting.html import Html, bullets, folded, fragment, grid, join, nothing, tag
from fairtrial.reporting.judged import Judged

_READING = (
    f"{bars.LEGEND} Pictures of one metric share a scale. A gain is positive where the arm is better than its control, "
    "so a smaller gap is a gain. Against a target, the arm's own value is shown. A verdict says whether the two differ "
    "at all: better, worse, equivalent (the difference lies within the margin) or inconclusive. A p-value is the "
    "chance of so large a difference between equal models. Each claim is judged alone, by p. Holm p is corrected over "
    "all of the trial's claims, for a reader who would count any one of them as a success."
)


def _badge(verdict: str) -> Html:
    return tag("span", verdict.replace("_", " "), css=f"badge {verdict}")


def _against(row: Row) -> str:
    return row.control or f"{row.control_value:g}".replace("nan", "its target")


def claims_section(judged: Judged) -> Html:
    """Each claim with all its comparisons and warnings."""
    if not judged.claims:
        return nothing("No claim was declared, so there is no verdict.")
    cards = [
        tag(
            "section",
            tag(
                "h3",
                claims.badge(claim.row.outcome),
                " ",
                claims.heading(claim, judged.statements.get(claim.row.claim)),
            ),
            tag("p", claims.sentence(claim.row, claim.comparisons, claim.deciding)),
            _forest(judged, claim.comparisons, said=warnings_of(claim.row)),
            bullets(claims.warnings(claim), "warnings"),
        )
        for claim in judged.claims
    ]
    return fragment(*cards, tag("p", _READING, css="muted"))


def comparisons_section(judged: Judged) -> Html:
    """A forest plot of the comparisons, by pair of arms. Of a finding, those that are claimed or lead."""
    leading = judged.view.headline, "auc"
    listed = [
        row
        for row in judged.comparisons
        if row.claim or not row.finding or (row.metric in leading and not row.attribute)
    ]
    if not listed:
        return nothing("No arms were compared.")
    blocks = []
    pairs = grouped(listed, lambda row: (row.condition, row.arm, row.control))
    for place, ((condition, arm, control), rows) in enumerate(pairs.items()):
        shared = in_every(map(warnings_of, rows))
        scopes = [
            folded(name or "overall", _forest(judged, part, shared, pair=False), shown=not name or len(rows) < 25)
            for name, part in grouped(rows, lambda row: row.attribute).items()
        ]
        title = (f"{arm} against {control}" if control else f"{arm} alone") + (f", {condition}" if condition else "")
        blocks.append(folded(title, bullets(shared, "warnings"), *scopes, shown=place == 0))
    caution = (
        "A row with no claim is exploratory: its p is not corrected, so up to 1 in 20 shows a difference by chance."
    )
    others = " The file comparisons.csv has further ones." if len(listed) < len(judged.comparisons) else ""
    return fragment(tag("p", f"{caution}{others} {_READING}", css="muted"), *blocks)


def _forest(judged: Judged, rows: list[Row], said: list[Remark], *, pair: bool = True) -> Html:
    notes = Footnotes(said)
    reach = {metric: bars.reach(own) for metric, own in grouped(rows, lambda row: row.metric).items()}
    lines = []
    for row in rows:
        facts = [f"{row.arm} against {_against(row)}", row.condition] if pair else ["claimed" if row.claim else ""]
        facts.append(f"{row.aim} is better" if row.aim else "")
        what = join([tag("b", words.quantity(row)), tag("small", ", ".join(filter(None, facts)))])
        # A claimed row takes the colour of its outcome, which a verdict may seem to contradict.
        result = join([claims.badge(row.outcome), f" {row.verdict}"]) if row.claim else _badge(row.verdict)
        verdict = [result, notes.mark([*notes_of(row), *warnings_of(row)]), tag("small", judged.worded(_evidence(row)))]
        picture = bars.bar(row, reach[row.metric], row.outcome if row.claim else row.verdict)
        lines.append([what, picture, _effect(row), join(verdict)])
    return join([grid(["Comparison", "", "Result", "Verdict"], lines, [2], "forest"), notes.listed()])


def _effect(row: Row) -> Html:
    if pd.isna(row.difference):
        return Html("undefined")
    effect, sign = effect_of(row), "+" if is_contrast(row) else ""
    result = [] if pd.isna(effect.value) else [f"{effect.name} ", tag("b", effect.number)]
    details = [
        effect.interval.strip(" ()"),
        f"{row.arm_value:{sign}z.3f} against {row.control_value:{sign}z.3f}",
        "" if pd.isna(row.noise_floor) else f"noise floors {row.arm_floor:.3f} and {row.control_floor:.3f}",
    ]
    return join([*result, *(tag("small", detail) for detail in details if detail)])


def _evidence(row: Row) -> str:
    if pd.isna(row.p):
        return ""
    text = ", ".join([*words.p_values(row), counted(row.seeds if pd.isna(row.runs) else row.runs, "run")])
    if row.verdict == "inconclusive" and METRICS[row.metric].is_gap and max(abs(row.low), abs(row.high)) < row.margin:
        text += ". It lies within the margin, but a gap is never called equivalent, as noise inflates it"
    elif row.verdict == "inconclusive" and row.p >= level_of(row) and row.more:
        text += f". Could detect {row.detectable:.3f}; more {row.more} would help most"
    return text
