"""What became of each claim, and what limits that: the part that a report and the summary share."""

from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from fairtrial.config.remarks import NOTE, Remark, as_text
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.protocol import Standing
from fairtrial.evaluation.rows import JudgedClaim, Row, notes_of, reasons_undefined, warnings_of
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.evaluation.warnings import PARTIAL, Caution
from fairtrial.reporting import bars, protocol, words
from fairtrial.reporting.html import Html, join, tag
from fairtrial.reporting.repeats import warnings_once

CONTROL = "Positive control: a check that this trial can find an effect that is known to be there"
NOTE_LEAD = NOTE.capitalize()


def badge(outcome: str) -> Html:
    return tag("span", words.MARKS[outcome], css=f"badge {outcome}")


def statement(claim: Row) -> str:
    return CONTROL if claim.claim == POSITIVE_CONTROL else claim.statement


def by_margin(deciding: Row) -> str:
    """To follow a statement. What is ruled out is a gain of the margin's size, and never that an arm is better."""
    if (deciding.outcome, deciding.expect) != ("ruled_out", "better") or not (margin := words.margin(deciding)):
        return ""
    return f", by {margin} or more"


def heading(claim: JudgedClaim, stated: str | None = None) -> str:
    """What stands beside a claim's badge. `stated` replaces its own statement."""
    row = claim.deciding
    text, size = stated or statement(claim.row), by_margin(row)
    says_so = any(f"by {amount} or more" in text for amount in (f"{row.margin:g}", f"{100 * row.margin_share:g}%"))
    return text.removesuffix(".") + size if size and not says_so else text


def sentence(claim: Row, comparisons: list[Row], deciding: Row) -> str:
    sentences = [f"{words.outcome(deciding)}: {words.effect(deciding)}"]
    sentences.append(words.direction(deciding))
    for note in (note for note in notes_of(deciding) if note.kind == PARTIAL):
        sentences.append(note.text)
        if deciding.attribute:
            sentences.append("A table's mean for one group may cover more findings, and so differ")
    if not isnan(deciding.margin_share) and words.margin(deciding) not in sentences[0]:
        sentences.append(f"The margin is {words.margin(deciding)}")
    if len(comparisons) > 1:
        sentences.append(f"That is the deciding one of {len(comparisons)} comparisons")
    unjudged = claim.verdict == "undefined" and claim.outcome == "open"
    sentences.append(claim.reason or (as_text(reasons_undefined(comparisons)) if unjudged else ""))
    if claim.about == "the method":
        sentences.append("This is about the method as it was trained here")
    elif claim.about:
        sentences.append(f"This is about {claim.about}" + (", and not about a method" if _about_models(claim) else ""))
    return " ".join(f"{words.capitalised(text)}." for text in sentences if text)


def alone(claims: Sequence[JudgedClaim]) -> str:
    """To follow the legend."""
    return " Each claim is judged alone, without a correction for the others." if len(claims) > 1 else ""


def claim_list(
    claims: Sequence[JudgedClaim],
    statements: Mapping[str, str] | None = None,
    standings: Mapping[str, Standing] | None = None,
) -> Html:
    """`statements` replace the claims' own."""
    lines = []
    for place, judged in enumerate(claims, 1):
        claim, comparisons, deciding = judged
        title = tag("b", f"{place}. {heading(judged, (statements or {}).get(claim.claim))}")
        warned = tag("small", " (see the warnings below)", css="caution") if warnings(judged) else ""
        standing = protocol.label((standings or {}).get(claim.claim))
        text = tag("div", title, standing, warned, tag("p", sentence(claim, comparisons, deciding)))
        picture = bars.bar(deciding, bars.reach([deciding]), claim.outcome)
        lines.append(tag("section", badge(claim.outcome), text, picture, css=f"claim {claim.outcome}"))
    return tag("div", *lines, css="answers")


def warnings(claim: JudgedClaim) -> list[Remark]:
    """Those of its comparisons, with their findings, and any of its own; but for what its sentence says."""
    of_rows = {warning for row in claim.comparisons for warning in warnings_of(row)}
    found = [*warnings_once(claim.comparisons), *(one for one in warnings_of(claim.row) if one not in of_rows)]
    return [one for one in found if not (one.kind == Caution.FIXED_MODELS and _about_models(claim.row))]


def _about_models(claim: Row) -> bool:
    return "fitted model" in claim.about


def limits(claims: Sequence[JudgedClaim], caveats: Iterable[Remark]) -> list[tuple[str, str]]:
    """A lead and its details for each kind of caveat or warning."""
    concerned: dict[Remark, list[int]] = {caveat: [] for caveat in caveats}
    for place, claim in enumerate(claims, 1):
        for warning in warnings(claim):
            concerned.setdefault(warning, []).append(place)
    by_lead: dict[str, list[str]] = {}
    for warning, places in concerned.items():
        lead, detail = words.plainly(warning)
        numbers = f" (claim{'s' if places[1:] else ''} {', '.join(map(str, places))})" if places else ""
        by_lead.setdefault(lead, []).append(detail + numbers)
    notes = [(NOTE_LEAD, f"{detail}.") for detail in by_lead.pop(NOTE_LEAD, [])]  # each is a matter of its own
    return [*notes, *((lead, "; ".join(details) + ".") for lead, details in by_lead.items())]


def limits_box(claims: Sequence[JudgedClaim], caveats: Iterable[Remark]) -> Html:
    items = [tag("li", tag("b", f"{lead}:"), " ", details) for lead, details in limits(claims, caveats)]
    return tag("ul", *items, css="warnings limits", aria_label="Limits") if items else Html()


def terms(metrics: Iterable[str], *more: str) -> Html:
    meanings = {words.capitalised(METRICS[metric].name): METRICS[metric].meaning for metric in metrics}
    explained = [join([tag("b", name), f" is {meaning}. "]) for name, meaning in meanings.items()]
    return tag("p", *explained, *more, css="muted terms")
