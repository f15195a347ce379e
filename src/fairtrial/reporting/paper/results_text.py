"""The results in a paper's prose. Every figure in them is a row of the result tables."""

from collections.abc import Iterator
from math import isnan

from fairtrial.config.errors import joined
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.settings import POSITIVE_CONTROL
from fairtrial.reporting import adjusted, claims, finding_map, findings, groups, ranking, words
from fairtrial.reporting.groups import GroupResult
from fairtrial.reporting.judged import Judged


def sections(judged: Judged) -> dict[str, list[str]]:
    """The paragraphs under each heading that has any."""
    own, *external = judged.page_conditions
    overall = [one for one in groups.results(judged, judged.table_arms) if not one.attribute]
    found = {
        "Performance": [" ".join(_performance(judged, [one for one in overall if one.condition == own]))],
        "Groups": [" ".join(_groups(judged))],
        "External validation": [
            " ".join(_each_arm(judged, [one for one in overall if one.condition == name])) for name in external
        ],
        "Claims": list(_claims(judged)),
        "Limitations": [" ".join(limitations(judged))],
    }
    return {heading: kept for heading, paragraphs in found.items() if (kept := list(filter(None, paragraphs)))}


def _performance(judged: Judged, shown: list[GroupResult]) -> Iterator[str]:
    yield from _each_arm(judged, shown)
    yield from filter(None, [judged.view.reading])
    for parts in judged.view.parts:
        metric = "auc" if "auc" in parts.metrics else parts.metrics[0]
        own = [one for one in findings.results(judged, parts, [shown[0].arm]) if one.condition == shown[0].condition]
        rows = [one.estimates[metric] for one in own if metric in one.estimates]
        rows = sorted((row for row in rows if not isnan(row.value)), key=lambda row: row.value)
        if len(rows) > 1:
            low, high = (f"{row.value:.3f} ({row.finding})" for row in (rows[0], rows[-1]))
            yield f"By {parts.noun}, the {METRICS[metric].name} of {shown[0].arm} ranged from {low} to {high}."
    if judged.ranked:
        yield ranking.summary(judged.ranked)


def _each_arm(judged: Judged, shown: list[GroupResult]) -> Iterator[str]:
    if not shown:
        return
    first = shown[0]
    tested = f"{words.under(first.condition)}, the" if first.condition else "the"
    positives = "" if first.positives is None else f", and {first.positives:,} had the finding"
    yield words.capitalised(f"{tested} test cases were {judged.tested(first.cases, first.subjects)}{positives}.")
    metrics = [name for name in groups.main_metrics(judged) if name != "ppv" and name in judged.measured]
    metrics.sort(key=lambda name: name != judged.view.headline)
    for place, one in enumerate(shown):
        rows = [one.estimates[metric] for metric in metrics if metric in one.estimates]
        figures = [f"the {METRICS[row.metric].name} was {words.interval(row.value, row.low, row.high)}" for row in rows]
        if figures and not place:
            figures[0] = figures[0].replace("(", "(95% confidence interval ", 1)
        yield f"For {one.arm}, {joined(figures)}."
    if any(isnan(row.low) for one in shown for name, row in one.estimates.items() if name in metrics):
        yield f"A figure without an interval rests on too few {judged.counted}."


def _groups(judged: Judged) -> Iterator[str]:
    yield from filter(None, [groups.largest_gap(judged, groups.on_the_page(judged))])
    yield from (finding_map.summary(judged, one) for one in finding_map.maps(judged)[:1])
    claimed = {claim.deciding.metric for claim in judged.claims}
    pairs = [(raw, row) for raw, row in adjusted.pairs(judged) if raw.arm in judged.table_arms and not isnan(row.value)]
    for raw, row in sorted(pairs, key=lambda pair: pair[0].metric not in claimed)[:2]:
        before, after = (words.interval(one.value, one.low, one.high, "+") for one in (raw, row))
        what = f"the contrast in {words.measure(raw.metric, raw.finding)} ({raw.attribute} {words.minus(raw.group)})"
        who = words.model(raw.arm, raw.condition)
        yield f"For {who}, {what} was {before}, and {after} when adjusted for {row.adjusted}."


def _claims(judged: Judged) -> Iterator[str]:
    for place, claim in enumerate(judged.claims, 1):
        stated = words.quoted((judged.statements.get(claim.row.claim) or claim.row.statement).removesuffix("."))
        if claim.row.claim == POSITIVE_CONTROL:
            stated = "the positive control, a check that the trial can find an effect that is known to be there"
        yield f"Claim {place} was {stated}. {claims.sentence(*claim)}"


def limitations(judged: Judged) -> Iterator[str]:
    limits = claims.limits(judged.claims, judged.cautions(judged.table_arms))
    yield from (details if lead == claims.NOTE_LEAD else f"{lead}: {details}" for lead, details in limits)
    if len(judged.page_conditions) == 1 and not judged.judge.cluster:
        yield "There was no external test set, so these results do not show how the models do elsewhere."
