"""The top of a page: what was compared, what became of each claim, and what limits that."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from fairtrial.config.errors import counted
from fairtrial.config.remarks import Remark, as_text
from fairtrial.evaluation.results import Evaluation, deciding, reasons_undefined, warnings_of
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import bars, groups, words
from fairtrial.reporting.html import Html, fragment, join, tag
from fairtrial.reporting.judged import Judged

NAMED_ARMS = 8
CONTROL = "Positive control: a check that this trial can find an effect that is known to be there"


def answer(judged: Judged, statements: Mapping[str, str] | None = None) -> Html:
    """Without claims, the results by group take their place. `statements` replace the claims' own."""
    evaluation = judged.evaluation
    limits = limits_box(evaluation, judged.caveats(), judged.headline_arms)
    top = tag("p", scope(judged), css="scope")
    if evaluation.claims.empty:
        return fragment(top, limits, groups.section(judged), terms(groups.SHOWN))
    said = [row.metric for _, _, row in decided(evaluation)]
    lines = claim_list(evaluation, statements)
    further = [metric for metric in groups.SHOWN if metric not in said]
    return fragment(top, lines, limits, terms(said, bars.LEGEND), groups.section(judged), terms(further))


def scope(judged: Judged) -> str:
    overall = judged.evaluation.estimates.query("attribute == '' and metric == 'accuracy'")
    first, arms = overall.iloc[0], judged.arms
    named = (
        arms if len(arms) <= NAMED_ARMS else [*judged.headline_arms, f"{len(arms) - len(judged.headline_arms)} more"]
    )
    who = (
        f"{len(arms)} models were compared ({words.joined(named)})" if arms[1:] else f"One model ({arms[0]}) was tested"
    )
    cases = f"{first.cases:,} images of {first.subjects:,} {judged.subjects}"
    if first.cases == first.subjects:
        cases = f"{first.cases:,} {judged.subjects} with one image each"
    where = f" under the condition {first.condition}" if overall.groupby("condition").cases.max().nunique() > 1 else ""
    test = judged.test_cases(first.condition)
    runs = int(first.seeds) * (test.folds if test else 1)
    repeats = f" Each figure rests on {counted(runs, 'training run')}." if runs > 1 else ""
    return f"{who} at telling {words.task(judged.classes)}, on {cases}{where}.{repeats}"


def decided(evaluation: Evaluation) -> Iterator[tuple[Any, pd.DataFrame, Any]]:
    """Each claim, with its comparisons and the one that decides it."""
    for claim in evaluation.claims.itertuples():
        rows = evaluation.comparisons[evaluation.comparisons.claim == claim.claim]
        yield claim, rows, next(deciding(rows, claim.verdict, claim.outcome).itertuples())


def badge(outcome: str) -> Html:
    return tag("span", words.MARKS[outcome], css=f"badge {outcome}")


def statement(claim: Any) -> str:
    return CONTROL if claim.claim == POSITIVE_CONTROL else claim.statement


def sentence(claim: Any, rows: pd.DataFrame, row: Any) -> str:
    among = f" That is the deciding one of {len(rows)} comparisons." if len(rows) > 1 else ""
    why = as_text(reasons_undefined(rows)) if claim.verdict == "undefined" and claim.outcome == "open" else claim.reason
    return f"{words.outcome(row)}: {words.effect(row)}.{among}" + (f" {words.capitalised(why)}." if why else "")


def claim_list(evaluation: Evaluation, statements: Mapping[str, str] | None = None) -> Html:
    lines = []
    for place, (claim, rows, row) in enumerate(decided(evaluation), 1):
        heading = tag("b", f"{place}. {(statements or {}).get(claim.claim, statement(claim))}")
        warned = tag("small", " (see the warnings below)", css="caution") if warnings_of(claim) else ""
        text = tag("div", heading, warned, tag("p", sentence(claim, rows, row)))
        picture = bars.bar(row, bars.reach(rows.loc[[row.Index]]), claim.outcome)
        lines.append(tag("section", badge(claim.outcome), text, picture, css=f"claim {claim.outcome}"))
    return tag("div", *lines, css="answers")


def limits(evaluation: Evaluation, caveats: Iterable[Remark], arms: Iterable[str] = ()) -> list[tuple[str, str]]:
    """A lead and its details for each kind of warning. Without claims, they are those of the `arms`' estimates."""
    concerned: dict[Remark, list[int]] = {caveat: [] for caveat in caveats}
    for place, claim in enumerate(evaluation.claims.itertuples(), 1):
        for warning in warnings_of(claim):
            concerned.setdefault(warning, []).append(place)
    if evaluation.claims.empty:
        for row in evaluation.estimates[evaluation.estimates.arm.isin(list(arms))].itertuples():
            concerned |= {warning: [] for warning in warnings_of(row)}
    by_lead: dict[str, list[str]] = {}
    for warning, places in concerned.items():
        lead, detail = words.plainly(warning)
        claims = f" (claim{'s' if places[1:] else ''} {', '.join(map(str, places))})" if places else ""
        by_lead.setdefault(lead, []).append(detail + claims)
    return [(lead, "; ".join(details) + ".") for lead, details in by_lead.items()]


def limits_box(evaluation: Evaluation, caveats: Iterable[Remark], arms: Iterable[str] = ()) -> Html:
    items = [tag("li", tag("b", f"{lead}:"), " ", details) for lead, details in limits(evaluation, caveats, arms)]
    return tag("ul", *items, css="warnings limits", aria_label="Limits") if items else Html()


def terms(metrics: Iterable[str], *more: str) -> Html:
    explained = [join([tag("b", name), f" is {meaning}. "]) for name, meaning in words.meanings(metrics).items()]
    return tag("p", *explained, *more, css="muted terms")
