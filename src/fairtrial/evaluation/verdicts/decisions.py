"""From the comparisons of a trial's claims to their verdicts and outcomes. Each claim is judged alone."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from fairtrial.evaluation.result_files import Record
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.evaluation.statistics.inference import holm
from fairtrial.evaluation.verdicts.assessment import Assessment
from fairtrial.evaluation.verdicts.forecast import forecast
from fairtrial.evaluation.verdicts.outcomes import FAILED_CONTROL, HOLDS, NOTHING, OPEN, RULED_OUT, Decision

REAL_BUT_SMALL = "the gain is real, but smaller than the margin"


def conclude(assessments: Sequence[Assessment], *, controlled: bool = False) -> list[Record]:
    """A trial's rows. `controlled` says that one claim is its positive control."""
    claims: dict[str | int, list[int]] = {}
    for place, one in enumerate(assessments):
        claims.setdefault(one.request.claim or place, []).append(place)  # an exploratory row stands alone
    rows: dict[int, Record] = {}
    failure = None
    if controlled:
        places = claims.pop(POSITIVE_CONTROL)
        rows |= zip(places, _judged([assessments[place] for place in places], None), strict=True)
        failure = next((row for row in rows.values() if row["outcome"] != HOLDS), None)
    for places in claims.values():
        rows |= zip(places, _judged([assessments[place] for place in places], failure), strict=True)
    ordered = [rows[place] for place in range(len(assessments))]
    _add_corrected_p([row for row in ordered if row["claim"] and row["p"] is not None], controlled)
    return ordered


def _add_corrected_p(rows: list[Record], controlled: bool) -> None:
    """Holm's, among the claims. A claim needs all its comparisons, so each other one enters with its largest p."""
    largest: dict[str, float] = {}
    for row in rows:
        if not controlled or row["claim"] != POSITIVE_CONTROL:
            largest[row["claim"]] = max(row["p"], largest.get(row["claim"], 0))
    for row in rows:
        others = [p for claim, p in largest.items() if claim != row["claim"] and row["claim"] in largest]
        row["p_holm"] = holm(np.array([row["p"], *others]))[0]


def _judged(claim: list[Assessment], failed_control: Record | None) -> list[Record]:
    """A claim needs all its comparisons to hold, but only one to fall. So only falling takes Holm's correction."""
    tested = {place: one.evidence.p for place, one in enumerate(claim) if one.evidence}
    corrected = dict(zip(tested, holm(np.array(list(tested.values()))), strict=True))
    against = dict(zip(tested, holm(np.array([_p_against(claim[place]) for place in tested])), strict=True))
    rows, decisions = [], []
    for place, one in enumerate(claim):
        rows.append(one.with_verdict((corrected if one.if_significant == "worse" else tested).get(place)))
        # A difference that was found shows in itself that the trial can find one.
        if failed_control and one.request.expect == "better" and rows[-1]["verdict"] not in ("better", "worse"):
            one = _behind(one, failed_control)
        rows[-1]["bars"] = _bars(one)
        decisions.append(_decision(one, rows[-1]["verdict"], against.get(place, 1)))
    unsettled = [one for one, decision in zip(claim, decisions, strict=True) if decision is None]
    outlook = forecast(unsettled, len(tested)) if unsettled and claim[0].request.claim else Decision(OPEN)
    for one, row, decision in zip(claim, rows, decisions, strict=True):
        row |= asdict(decision or replace(outlook, reason=_why_open(one, outlook.reason)))
    return rows


def _behind(one: Assessment, control: Record) -> Assessment:
    if one.cannot_fall or one.cannot_hold:
        return replace(one, cannot_fall=one.cannot_fall or one.cannot_hold)
    remedy = control["settled_by"] or NOTHING  # what settles the control would settle this claim too
    reason = FAILED_CONTROL if remedy == NOTHING else f"{FAILED_CONTROL}: {remedy} would settle that"
    return replace(one, cannot_fall=reason, remedy=remedy)


def _bars(one: Assessment) -> str:
    """The outcomes that a claim across trials may not draw from this comparison."""
    holding = one.cannot_hold or (one.request.expect == "better" and one.objection)
    return "both" if holding and one.cannot_fall else HOLDS if holding else RULED_OUT if one.cannot_fall else ""


def _p_against(one: Assessment) -> float:
    assert one.evidence
    loss, margin, level = one.evidence.beyond_loss, one.evidence.beyond_margin, one.request.level
    if one.request.expect != "equivalent":
        limit = margin if one.request.expect == "better" else loss
        return limit.p_under if limit.bounds(level)[1] < 0 else 1
    # A true gain at one margin can also be mistaken for one beyond the other.
    if loss.bounds(level)[1] < 0:
        return loss.p_under + margin.p_under
    return margin.p_over + loss.p_over if margin.bounds(level)[0] > 0 else 1


def _decision(one: Assessment, verdict: str, p_against: float) -> Decision | None:
    """None where more data could decide."""
    expect, level = one.request.expect, one.request.level
    if one.evidence is None:
        return Decision(OPEN, one.cannot_hold, one.remedy)
    if p_against < level or (expect == "better" and verdict == "worse"):
        if one.cannot_fall:
            return Decision(OPEN, one.cannot_fall, one.remedy)
        return Decision(RULED_OUT, REAL_BUT_SMALL if expect == verdict == "better" else one.no_gap)
    if one.cannot_hold:
        return Decision(OPEN, one.cannot_hold, one.remedy)
    shown = {
        "better": verdict == "better",
        "no_worse": one.evidence.beyond_loss.bounds(level)[0] > 0,
        "equivalent": one.evidence.is_within(level),
    }
    return Decision(HOLDS) if shown[expect] else None


def _why_open(one: Assessment, outlook: str) -> str:
    found = (
        "the interval reaches across the margin" if one.row["margin"] else "the interval holds both gains and losses"
    )
    sentences = [f"{one.no_gap}, but {found}" if one.no_gap else found, outlook]
    return ". ".join(filter(None, sentences))
