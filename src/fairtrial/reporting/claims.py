"""What became of each claim, and what limits that: the part that a report and the summary share."""

from collections.abc import Iterable, Mapping, Sequence

from fairtrial.config.remarks import Remark, as_text
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import JudgedClaim, Row, reasons_undefined, warnings_of
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import bars, words
from fairtrial.reporting.html import Html, join, tag

CONTROL = "Positive control: a check that this trial can find an effect that is known to be there"


def badge(outcome: str) -> Html:
    return tag("span", words.MARKS[outcome], css=f"badge {outcome}")


def statement(claim: Row) -> str:
    return CONTROL if claim.claim == POSITIVE_CONTROL else claim.statement


def sentence(claim: Row, comparisons: list[Row], deciding: Row) -> str:
    among = f" That is the deciding one of {len(comparisons)} comparisons." if len(comparisons) > 1 else ""
    unjudged = claim.verdict == "undefined" and claim.outcome == "open"
    why = as_text(reasons_undefined(comparisons)) if unjudged else claim.reason
    said = f"{words.outcome(deciding)}: {words.effect(deciding)}.{among}"
    return f"{said} {words.capitalised(why)}." if why else said


def claim_list(claims: Sequence[JudgedClaim], statements: Mapping[str, str] | None = None) -> Html:
    """`statements` replace the claims' own."""
    lines = []
    for place, (claim, comparisons, deciding) in enumerate(claims, 1):
        heading = tag("b", f"{place}. {(statements or {}).get(claim.claim, statement(claim))}")
        warned = tag("small", " (see the warnings below)", css="caution") if warnings_of(claim) else ""
        text = tag("div", heading, warned, tag("p", sentence(claim, comparisons, deciding)))
        picture = bars.bar(deciding, bars.reach([deciding]), claim.outcome)
        lines.append(tag("section", badge(claim.outcome), text, picture, css=f"claim {claim.outcome}"))
    return tag("div", *lines, css="answers")


def limits(claims: Sequence[JudgedClaim], caveats: Iterable[Remark]) -> list[tuple[str, str]]:
    """A lead and its details for each kind of caveat or warning."""
    concerned: dict[Remark, list[int]] = {caveat: [] for caveat in caveats}
    for place, claim in enumerate(claims, 1):
        for warning in warnings_of(claim.row):
            concerned.setdefault(warning, []).append(place)
    by_lead: dict[str, list[str]] = {}
    for warning, places in concerned.items():
        lead, detail = words.plainly(warning)
        numbers = f" (claim{'s' if places[1:] else ''} {', '.join(map(str, places))})" if places else ""
        by_lead.setdefault(lead, []).append(detail + numbers)
    return [(lead, "; ".join(details) + ".") for lead, details in by_lead.items()]


def limits_box(claims: Sequence[JudgedClaim], caveats: Iterable[Remark]) -> Html:
    items = [tag("li", tag("b", f"{lead}:"), " ", details) for lead, details in limits(claims, caveats)]
    return tag("ul", *items, css="warnings limits", aria_label="Limits") if items else Html()


def terms(metrics: Iterable[str], *more: str) -> Html:
    meanings = {words.capitalised(METRICS[metric].name): METRICS[metric].meaning for metric in metrics}
    explained = [join([tag("b", name), f" is {meaning}. "]) for name, meaning in meanings.items()]
    return tag("p", *explained, *more, css="muted terms")
