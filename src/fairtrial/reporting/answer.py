"""The top of a report: what was compared, what became of each claim, and the main results."""

from fairtrial.config.errors import joined
from fairtrial.reporting import (
    adjusted,
    bars,
    claims,
    confusion,
    finding_map,
    findings,
    groups,
    protocol,
    ranking,
    words,
)
from fairtrial.reporting.html import Html, fragment, tag
from fairtrial.reporting.judged import UNNAMED_ARM, Judged

NAMED_ARMS = 8


def answer(judged: Judged) -> Html:
    """Without claims, the results take their place."""
    limits = claims.limits_box(judged.claims, judged.cautions(judged.table_arms))
    top = tag("p", scope(judged), css="scope")
    said = [claim.deciding.metric for claim in judged.claims]
    results = [
        ranking.section(judged) if leads_with_ranking(judged) else Html(),
        finding_map.section(judged),
        groups.section(judged),
        claims.terms(metric for metric in groups.main_metrics(judged) if metric not in said),
        adjusted.section(judged),
        *(findings.section(judged, parts) for parts in judged.view.parts),
        confusion.section(judged),
    ]
    withdrawn = protocol.withdrawn(judged.standing)
    if not judged.claims:
        return fragment(top, whole_result(judged), withdrawn, limits, *results)
    lines = claims.claim_list(judged.claims, judged.statements, judged.standing.claims)
    terms = claims.terms(said, bars.LEGEND, claims.alone(judged.claims))
    return fragment(top, lines, withdrawn, limits, terms, *results)


def leads_with_ranking(judged: Judged) -> bool:
    """Otherwise the claims say how the arms compare, and the ranking is among all results."""
    return not judged.claims or len(judged.arms) > NAMED_ARMS


def scope(judged: Judged) -> str:
    overall = [row for row in judged.estimates if not row.attribute and row.metric == judged.view.headline]
    first, arms, named = overall[0], judged.arms, judged.arms
    if len(arms) > NAMED_ARMS:
        named = [*judged.headline_arms, f"{len(arms) - len(judged.headline_arms)} more"]
    who = f"{len(arms)} models were compared ({joined(named)})"
    if len(arms) == 1:
        who = "One model was tested" if arms == [UNNAMED_ARM] else f"One model ({arms[0]}) was tested"
    varies = first.condition and any(row.cases != first.cases for row in overall)
    where = f" {words.under(first.condition)}" if varies else ""
    folds = max((test.folds for test in judged.splits(first.condition)), default=1)
    fewest, most = (extreme(int(row.seeds) * folds for row in overall) for extreme in (min, max))
    repeats = f" Each figure rests on {most} training runs." if most > 1 else ""
    if fewest < most:
        repeats = f" A model's figures rest on {fewest} to {most} distinct training runs."
    return f"{who} {judged.view.activity}, on {judged.tested(first.cases, first.subjects)}{where}.{repeats}"


def whole_result(judged: Judged) -> Html:
    """Where there are findings and no claim, the first screen still answers for the whole task."""
    parts, metric = judged.view.findings, judged.view.headline
    if parts is None or judged.ranked:
        return Html()
    rows = [row for row in judged.estimates if (row.metric, row.attribute) == (metric, "")]
    rows = [row for row in rows if row.condition == judged.page_conditions[0] and row.arm in judged.headline_arms]
    figures = joined([f"{words.interval(row.value, row.low, row.high)} for {row.arm}" for row in rows])
    over = f", averaged over the {parts.noun}s," if judged.view.averages_findings else ""
    return tag("p", tag("b", f"The {words.measure(metric, '')}{over} is {figures}."), css="scope")
