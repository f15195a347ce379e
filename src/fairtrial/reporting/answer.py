"""The top of a report: what was compared, what became of each claim, and the results by group."""

from collections.abc import Mapping

from fairtrial.config.errors import counted
from fairtrial.reporting import bars, claims, groups, words
from fairtrial.reporting.html import Html, fragment, tag
from fairtrial.reporting.judged import Judged

NAMED_ARMS = 8


def answer(judged: Judged, statements: Mapping[str, str] | None = None) -> Html:
    """Without claims, the results by group take their place. `statements` replace the claims' own."""
    limits = claims.limits_box(judged.claims, judged.cautions(judged.headline_arms))
    top = tag("p", scope(judged), css="scope")
    said = [claim.deciding.metric for claim in judged.claims]
    by_group = [groups.section(judged), claims.terms(metric for metric in groups.SHOWN if metric not in said)]
    if not judged.claims:
        return fragment(top, limits, *by_group)
    lines = claims.claim_list(judged.claims, statements)
    return fragment(top, lines, limits, claims.terms(said, bars.LEGEND), *by_group)


def scope(judged: Judged) -> str:
    overall = [row for row in judged.estimates if not row.attribute and row.metric == "accuracy"]
    first, arms, named = overall[0], judged.arms, judged.arms
    if len(arms) > NAMED_ARMS:
        named = [*judged.headline_arms, f"{len(arms) - len(judged.headline_arms)} more"]
    who = f"{len(arms)} models were compared ({words.joined(named)})"
    if len(arms) == 1:
        who = f"One model ({arms[0]}) was tested"
    cases = words.images_of(first.cases, first.subjects, judged.unit, judged.item)
    if first.cases == first.subjects and judged.unit != judged.item:
        cases = f"{first.cases:,} {judged.counted} with one {judged.item} each"
    where = f" under the condition {first.condition}" if any(row.cases != first.cases for row in overall) else ""
    test = judged.test_cases(first.condition)
    runs = int(first.seeds) * (test.folds if test else 1)
    repeats = f" Each figure rests on {counted(runs, 'training run')}." if runs > 1 else ""
    return f"{who} at telling {words.task(judged.classes)}, on {cases}{where}.{repeats}"
