"""The tables of a manuscript, each with its caption and the notes that stand below it."""

from collections.abc import Sequence

import pandas as pd

from fairtrial.config.errors import joined
from fairtrial.config.remarks import Remark
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.rows import Row, grouped, notes_of
from fairtrial.reporting import adjusted, claims, confusion, findings, groups, ranking, usefulness, words
from fairtrial.reporting.effects import effect_of, is_contrast
from fairtrial.reporting.groups import GroupResult
from fairtrial.reporting.judged import Judged
from fairtrial.reporting.paper.formats import Table
from fairtrial.reporting.population import Headcount
from fairtrial.reporting.units import PLURALS

GAINS = (
    "A gain is positive where the model is better than its control, so a smaller gap is a gain. Against a target, the "
    "model's own value is given. The margin is the smallest difference that matters."
)
INTERVALS = "Brackets hold 95% confidence intervals."
MOST_METRICS = 4  # that fit a page


def tables(judged: Judged) -> dict[str, Table]:
    """Those that apply, by the name of their file."""
    arms = judged.arms_and_baselines
    whole, parts = groups.results(judged, arms), judged.view.findings
    everything = [
        *whole,
        *(one for name in (parts.names if parts else ()) for one in groups.results(judged, arms, name)),
    ]
    grouped_only = everything if any(one.attribute for one in whole) else []
    detection = [name for name in groups.AT_ALL_THRESHOLDS if name in judged.measured]
    clinical = [name for name in usefulness.CLINICAL if name in judged.measured]
    found = {
        "cohort": cohort(judged),
        "results": results(judged, [one for one in whole if not one.attribute]),
        "claims": of_claims(judged),
        "findings": by_finding(judged, whole),
        "groups": by_group(judged, everything),
        "gaps": gaps(judged),
        "detection": _lines(
            judged, grouped_only if detection else [], detection, "Detection at all thresholds, by group."
        ),
        "clinical": _lines(
            judged,
            everything if clinical else [],
            clinical,
            "Calibration and clinical use.",
            usefulness.reading(judged.judge),
        ),
        "adjusted": adjusted_contrasts(judged),
        "confusion": confusion_matrices(judged),
        "ranking": ranks(judged),
    }
    return {name: table for name, table in found.items() if len(table.rows)}


def _interval(row: Row | None, sign: str = "") -> str:
    return words.interval(row.value, row.low, row.high, sign) if row else "undefined"


def cohort(judged: Judged) -> Table:
    population, scored = judged.population, PLURALS[judged.item]

    def column(count: Headcount) -> dict[str, str]:
        def share(cases: int | str) -> str:
            return cases if isinstance(cases, str) else f"{cases:,} ({cases / count.cases:.1%})"

        sizes = {scored: f"{count.cases:,}"}
        sizes |= {PLURALS[count.unit]: f"{count.subjects:,}"} if count.unit != judged.item else {}
        sizes = {words.capitalised(name): size for name, size in sizes.items()}
        return sizes | {name: share(cases) for name, cases in [*count.labels.items(), *count.groups.items()]}

    columns = {title: column(count) for title, count in population.own.items()}
    columns |= {f"External: {name}": column(count) for name, count in population.external.items()}
    names = list(dict.fromkeys(name for own in columns.values() for name in own))
    rows = pd.DataFrame(columns, index=names).reset_index(names="characteristic")
    caption = "The cohort, by split." if population.splits else "The cohort."
    return Table(rows, caption, [f"Counts and percentages are of {scored}.", *population.notes])


def results(judged: Judged, overall: list[GroupResult]) -> Table:
    """Each arm over all cases, in the claimed metrics and then the task's own."""
    claimed = [row.metric for row in judged.claimed if not row.attribute and not row.finding]
    metrics = list(dict.fromkeys([judged.view.headline, *claimed, *groups.main_metrics(judged)]))[:MOST_METRICS]
    lines = []
    for one in overall:
        line = {"condition": one.condition, "model": one.arm}
        line |= {METRICS[metric].name: _interval(one.estimates.get(metric)) for metric in metrics}
        lines.append(line | {"threshold": findings.threshold(judged, one)})
    sizes = {one.condition: judged.tested(one.cases, one.subjects) for one in overall}
    if len(set(sizes.values())) == 1:
        sizes = {"": next(iter(sizes.values()))}
    tested = "; ".join(f"{size} {words.under(name)}".strip() for name, size in sizes.items())
    notes = [groups.reading(judged, overall, with_thresholds=False)]
    notes += [judged.thresholds_shown] if any(line["threshold"] not in ("", "0.5") for line in lines) else []
    return Table(pd.DataFrame(lines), f"Performance on {tested}.", notes, sections=["condition"])


def by_group(judged: Judged, shown: list[GroupResult]) -> Table:
    metrics = groups.main_metrics(judged)[:MOST_METRICS]
    return _lines(judged, shown, metrics, "Performance by group.", groups.reading(judged, shown))


def _lines(judged: Judged, shown: Sequence[GroupResult], metrics: Sequence[str], caption: str, *notes: str) -> Table:
    noun, lines = _noun(judged), []
    footnotes: dict[Remark, int] = {}
    for one in shown:
        rows = {metric: one.estimates.get(metric) for metric in metrics}
        lacking = [note for row in rows.values() if row and pd.isna(row.low) for note in notes_of(row)]
        lacking += [note for row in rows.values() for note in groups.partial_means(row)]
        marks = "".join(
            f" [{number}]" for number in sorted({footnotes.setdefault(one, len(footnotes) + 1) for one in lacking})
        )
        line = {"condition": one.condition, noun: one.finding, "model": one.arm, "group": one.title + marks}
        line |= {
            PLURALS[judged.scored]: f"{one.cases:,}",
            "with the finding": f"{one.positives:,}" if one.positives is not None else "",
        }
        lines.append(line | {METRICS[metric].name: _interval(row) if row else "" for metric, row in rows.items()})
    meanings = [
        f"The {METRICS[metric].name} is {METRICS[metric].meaning}."
        for metric in metrics
        if metric in groups.AT_ALL_THRESHOLDS
    ]
    below = [*notes, " ".join(meanings), "" if "95%" in " ".join(notes) else INTERVALS]
    below += [f"[{number}] {words.capitalised(note.text)}." for note, number in footnotes.items()]
    return Table(pd.DataFrame(lines), caption, below, sections=["model", noun, "condition"])


def _noun(judged: Judged) -> str:
    return " or ".join(parts.noun for parts in judged.view.parts) or "finding"


def by_finding(judged: Judged, whole: list[GroupResult]) -> Table:
    """Each finding, cut, class or column, over all cases."""
    lines, noun = [], _noun(judged)
    for parts in judged.view.parts:
        for one in findings.results(judged, parts, judged.arms_and_baselines):
            line = {"condition": one.condition, noun: one.finding, "model": one.arm}
            line[PLURALS[judged.scored] if one.positives is None else "with the finding"] = (
                f"{one.cases:,}" if one.positives is None else f"{one.positives:,} of {one.cases:,}"
            )
            line |= {METRICS[metric].name: _interval(one.estimates.get(metric)) for metric in parts.metrics}
            lines.append(line | {"threshold": findings.threshold(judged, one) if parts.thresholds else ""})
    notes = [
        *(findings.EXPLAINED[parts.noun] for parts in judged.view.parts),
        groups.operating_points(judged, whole),
        INTERVALS,
    ]
    return Table(
        pd.DataFrame(lines), f"Performance by {noun}.", [" ".join(filter(None, notes))], sections=["model", "condition"]
    )


def gaps(judged: Judged) -> Table:
    """The task's own gaps, and any that were claimed or chosen."""
    chosen = judged.judge.metrics if len(judged.judge.metrics) < len(METRICS) else ()  # an audit explores them all
    wanted = {*judged.view.gaps, *chosen, *(row.metric for row in judged.claimed)} & set(ATTRIBUTE_METRICS)
    lines = [
        {"condition": row.condition, "model": row.arm, "attribute": row.attribute, "measure": METRICS[row.metric].name}
        | {"value": _interval(row), "by chance alone": "" if pd.isna(row.noise_floor) else f"{row.noise_floor:.3f}"}
        for row in judged.estimates
        if row.metric in wanted
    ]
    note = (
        "A gap is the best group's figure less the worst group's. Groups that are truly equal show some gap by chance."
    )
    rows = pd.DataFrame(lines).drop_duplicates()  # two metrics may have one name and value
    notes = [f"{note} {INTERVALS}", judged.view.reading if judged.view.is_mean else ""]
    return Table(rows, "Gaps between groups.", notes, sections=["model", "condition"])


def confusion_matrices(judged: Judged) -> Table:
    lines = []
    for condition in (one for one in judged.predictions.conditions if judged.view.classes and not one.finding):
        for arm in condition.test.runs:
            for name, counts in zip(judged.view.classes, confusion.matrix(condition.test, arm), strict=True):
                called = zip(judged.view.classes, map(confusion.count, counts), strict=True)
                line = {"condition": condition.name, "model": arm, "true class": name}
                lines.append(line | {f"called {other}": count for other, count in called})
    return Table(pd.DataFrame(lines), "Confusion matrices.", [confusion.READING], sections=["model", "condition"])


def ranks(judged: Judged) -> Table:
    rows = pd.DataFrame(
        {"rank": str(row.rank), "model": row.arm, METRICS[row.metric].name: _interval(row)}
        | {"possible ranks": ranking.ranks(row)}
        for row in judged.ranked
    )
    return Table(
        rows, "The models in order.", [ranking.summary(judged.ranked) if judged.ranked else "", ranking.READING]
    )


def adjusted_contrasts(judged: Judged) -> Table:
    rows = pd.DataFrame(
        {"condition": raw.condition, "model": raw.arm, "contrast": adjusted.contrast(raw)}
        | {"raw": _interval(raw, "+"), "adjusted": _interval(row, "+"), "for": row.adjusted}
        for raw, row in adjusted.pairs(judged)
    )
    return Table(
        rows, "Contrasts between groups, raw and adjusted.", [adjusted.READING], sections=["model", "condition"]
    )


def outcome_in_brief(row: Row) -> str:
    size = claims.by_margin(row).removeprefix(", by")
    if size and row.control and row.verdict == "worse":
        return f"a gain of{size} is ruled out, and a loss was found"
    return f"a gain of{size} is ruled out" if size else row.outcome.replace("_", " ")


def of_claims(judged: Judged) -> Table:
    lines, notes = [], [GAINS]
    for place, claim in enumerate(judged.claims, 1):
        for row in claim.comparisons:
            effect, sign = effect_of(row), "+" if is_contrast(row) else ""
            control = f"{row.control_value:{sign}z.3f}" if row.control else f"target {row.control_value:g}"
            lines.append(
                {
                    "claim": f"{place}. {judged.statements.get(row.claim) or claims.statement(claim.row)}",
                    "comparison": words.compared(row),
                    "values": "" if pd.isna(row.arm_value) else f"{row.arm_value:{sign}z.3f} against {control}",
                    "result": f"{effect.name} {effect.number}{effect.interval.replace('95% interval ', '')}",
                    "margin": words.margin(row),
                    "p": words.p_value(row.p).replace(" ", ""),
                    "Holm p": words.p_value(row.p_holm).replace(" ", "") if len(judged.claims) > 1 else "",
                    "outcome": outcome_in_brief(row),
                }
            )
    notes.append("A p-value tests for any difference, and not against the margin.")
    notes.append(f"{INTERVALS}{claims.alone(judged.claims)}")
    for about, own in grouped(enumerate(judged.claims, 1), lambda pair: pair[1].row.about).items():
        places = joined([str(place) for place, _ in own])
        notes.append(
            about and f"{'Claims' if own[1:] else 'Claim'} {places} {'are' if own[1:] else 'is'} about {about}."
        )
    return Table(
        pd.DataFrame(lines), "The claims, and what became of them.", [" ".join(filter(None, notes))], sections=["claim"]
    )
