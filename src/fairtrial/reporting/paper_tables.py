"""The tables of a manuscript, each with the notes that stand below it."""

from collections.abc import Sequence

import pandas as pd

from fairtrial.config.remarks import as_text
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.rows import Row, notes_of, warnings_of
from fairtrial.reporting import adjusted, confusion, findings, groups, ranking, usefulness, words
from fairtrial.reporting.claims import by_margin
from fairtrial.reporting.effects import effect_of
from fairtrial.reporting.groups import GroupResult
from fairtrial.reporting.judged import Judged

CLAIMS = (
    "A gain is positive where the arm is better than its control, so a smaller gap is a gain. Against a target, the "
    "arm's own value is given. Each claim is judged alone, by p. Holm p is corrected over all of the trial's claims."
)


def tables(trial: Judged) -> dict[str, tuple[pd.DataFrame, list[str]]]:
    """By the name of its file. One without rows does not apply."""
    arms = trial.arms_and_baselines
    whole, parts = groups.results(trial, arms), trial.view.findings
    by_group = [*whole, *(one for name in (parts.names if parts else ()) for one in groups.results(trial, arms, name))]
    reading = groups.reading(trial, whole)
    shown = [*groups.main_metrics(trial), *(name for name in groups.AT_ALL_THRESHOLDS if name in trial.measured)]
    clinical = [name for name in usefulness.CLINICAL if name in trial.measured]
    explained = [findings.EXPLAINED[one.noun] for one in trial.view.parts]
    return {
        "results": (results(trial), [reading]),
        "groups": (lines_of(trial, by_group, shown), [reading]),
        "clinical": (lines_of(trial, by_group if clinical else [], clinical), [usefulness.reading(trial.judge)]),
        "findings": (by_finding(trial), [*explained, groups.operating_points(trial, whole)]),
        "confusion": (confusion_matrices(trial), [confusion.READING]),
        "ranking": (ranks(trial), [ranking.summary(trial.ranked) if trial.ranked else "", ranking.READING]),
        "adjusted": (adjusted_contrasts(trial), [adjusted.READING]),
        "claims": (claims(trial), [CLAIMS]),
    }


def _interval(row: Row | None, sign: str = "") -> str:
    return words.interval(row.value, row.low, row.high, sign) if row else "undefined"


def results(trial: Judged) -> pd.DataFrame:
    """Each arm overall, with its counts; and by attribute, the claimed or chosen gaps."""
    chosen = trial.judge.metrics if len(trial.judge.metrics) < len(METRICS) else ()  # an audit explores them all
    wanted = {*trial.view.shown, *chosen, *(row.metric for row in trial.claimed)}
    cells: dict[tuple[str, str], dict[str, str]] = {}
    for row in (row for row in trial.estimates if row.metric in wanted and not row.group):
        own = cells.setdefault((row.condition, row.arm), trial.counts(row.subjects, row.cases))
        own[METRICS[row.metric].name + (f" by {row.attribute}" if row.attribute else "")] = _interval(row)
    lines = [{"condition": condition, "arm": arm, **own} for (condition, arm), own in cells.items()]
    return pd.DataFrame(lines).fillna("")


def lines_of(trial: Judged, shown: Sequence[GroupResult], metrics: Sequence[str]) -> pd.DataFrame:
    noun, lines = " or ".join(parts.noun for parts in trial.view.parts) or "finding", []
    for one in shown:
        line = {"condition": one.condition, noun: one.finding, "arm": one.arm, "group": one.title}
        line |= trial.counts(one.subjects, one.cases)
        line |= {"with the finding": "" if one.positives is None else f"{one.positives:,}"}
        rows = {metric: one.estimates.get(metric) for metric in metrics}
        line |= {METRICS[metric].name: _interval(row) if row else "" for metric, row in rows.items()}
        lacking = [note for row in rows.values() if row and pd.isna(row.low) for note in notes_of(row)]
        lacking += [note for row in rows.values() for note in groups.partial_means(row)]
        lines.append(line | {"note": as_text(lacking)})
    return pd.DataFrame(lines)


def by_finding(trial: Judged) -> pd.DataFrame:
    """Each finding, cut, class or column, over all cases."""
    found = []
    for parts in trial.view.parts:
        if shown := findings.results(trial, parts, trial.arms_and_baselines):
            table = lines_of(trial, shown, parts.metrics).drop(columns="group")
            limits = [findings.threshold(trial, one) if parts.thresholds else "" for one in shown]
            found.append(table.assign(threshold=limits))
    return pd.concat(found) if found else pd.DataFrame()


def confusion_matrices(trial: Judged) -> pd.DataFrame:
    lines = []
    for condition in (one for one in trial.predictions.conditions if trial.view.classes and not one.finding):
        for arm in condition.test.runs:
            for name, counts in zip(trial.view.classes, confusion.matrix(condition.test, arm), strict=True):
                called = zip(trial.view.classes, map(confusion.count, counts), strict=True)
                line = {"condition": condition.name, "arm": arm, "true class": name}
                lines.append(line | {f"called {other}": count for other, count in called})
    return pd.DataFrame(lines)


def ranks(trial: Judged) -> pd.DataFrame:
    return pd.DataFrame(
        {"rank": str(row.rank), "arm": row.arm, METRICS[row.metric].name: _interval(row)}
        | {"possible ranks": ranking.ranks(row)}
        for row in trial.ranked
    )


def adjusted_contrasts(trial: Judged) -> pd.DataFrame:
    return pd.DataFrame(
        {"condition": raw.condition, "arm": raw.arm, "contrast": adjusted.contrast(raw)}
        | {"raw": _interval(raw, "+"), "adjusted": _interval(row, "+"), "for": row.adjusted}
        for raw, row in adjusted.pairs(trial)
    )


def outcome_in_brief(row: Row) -> str:
    size = by_margin(row).removeprefix(", by")
    return f"a gain of{size} is ruled out" if size else row.outcome.replace("_", " ")


def claims(trial: Judged) -> pd.DataFrame:
    numbers = {claim.row.claim: place for place, claim in enumerate(trial.claims, 1)}
    lines = []
    for row in trial.claimed:
        effect = effect_of(row)
        lines.append(
            {
                "claim": f"{numbers[row.claim]}. {row.claim}",
                "condition": row.condition,
                "arm": row.arm,
                "control": row.control or f"target {row.control_value:g}".removesuffix(" nan"),
                "metric": words.quantity(row),
                trial.counted: "" if pd.isna(row.subjects) else f"{row.subjects:,}",
                "runs": "" if pd.isna(row.runs) else str(row.runs),
                "result": f"{effect.name} {effect.number}{effect.interval}",
                "expected": row.expect.replace("_", " "),
                "margin": words.margin(row),
                "p": words.p_value(row.p),
                "Holm p": words.p_value(row.p_holm),
                "verdict": row.verdict,
                "outcome": outcome_in_brief(row),
                "about": row.about,
                "reason": row.reason,
                "warnings": ", ".join(dict.fromkeys(warning.kind for warning in warnings_of(row))),
            }
        )
    return pd.DataFrame(lines)
