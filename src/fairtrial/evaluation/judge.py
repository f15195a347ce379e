"""From predictions and declared claims to an evaluation."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType

import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.external import external_conditions
from fairtrial.evaluation.inputs.predictions import Predictions, load
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.result_files import Record, remark_cells, with_plain_reason
from fairtrial.evaluation.results import Evaluation, as_table, rows_of
from fairtrial.evaluation.rows import (
    Row,
    deciding,
    grouped,
    judged_claims,
    marked_reason,
    reasons_undefined,
    warnings_of,
)
from fairtrial.evaluation.settings import EVERY_FINDING, POSITIVE_CONTROL, JudgeSettings
from fairtrial.evaluation.statistics.weights import release_weights
from fairtrial.evaluation.verdicts.assessment import Assessment, Request
from fairtrial.evaluation.verdicts.comparisons import compare
from fairtrial.evaluation.verdicts.decisions import conclude
from fairtrial.evaluation.verdicts.headline import headline
from fairtrial.evaluation.verdicts.measured import MeasuredCondition, measure_condition
from fairtrial.evaluation.verdicts.outcomes import overall
from fairtrial.evaluation.verdicts.requests import requests
from fairtrial.evaluation.warnings import Caution

Setups = Mapping[str, Mapping[str, Mapping[str, str]]]  # condition -> arm -> what -> its value
Reservations = Mapping[str, Mapping[str, Sequence[str]]]  # condition -> arm -> why it is no test of its method
_NONE: Mapping = MappingProxyType({})


def judge(
    predictions: pd.DataFrame | Predictions,
    settings: JudgeSettings,
    *,
    pipeline: bool = False,
    arm_notes: Mapping[str, str] = _NONE,
    training_subjects: Collection[str] = (),
    external: pd.DataFrame | None = None,
    setups: Setups = _NONE,
    reservations: Reservations = _NONE,
    metrics: Collection[str] = METRICS,
    looks: Mapping[str, int] = _NONE,
    ordered: bool = False,
) -> Evaluation:
    """Estimate the `metrics` of every arm, and test the comparisons that the settings ask for.

    With `pipeline`, claims are about methods, so single runs cannot settle them. Nor can an arm in `arm_notes`,
    or one with `reservations`, which may still serve the positive control.
    `training_subjects` is checked against the test subjects of a DataFrame, which `external` may go with.
    `looks` counts, by claim, how often it was judged before with fewer seeds. `ordered` classes are grades.
    """
    internal, outside = settings.on_cohort(None), []
    if isinstance(predictions, pd.DataFrame):
        outside = (
            [] if external is None else list(external_conditions(predictions, external, settings, ordered=ordered))
        )
        predictions = load(predictions, internal, training_subjects=training_subjects, ordered=ordered)
    for name, comparison in settings.claimed():
        if comparison.cohort not in (None, *(condition.cohort for condition, _ in outside)):
            raise UserError(f"the claim '{name}' is about the cohort '{comparison.cohort}', which has no predictions")
    conditions = predictions.conditions
    settings.check(
        list(dict.fromkeys(arm for condition in conditions for arm in condition.test.runs)),
        [condition.name for condition in conditions],
    )
    estimates: list[Record] = []
    assessments: list[Assessment] = []
    for parts in grouped([*((one, internal) for one in conditions), *outside], lambda part: part[0].title).values():
        (first, own), findings = parts[0], [condition for condition, _ in parts]
        measured = measure_condition(findings, own, arm_notes, reservations.get(first.name, {}), metrics)
        estimates += measured.estimates()
        for request in requests(measured, first.name, looks):
            assessments.append(found := compare(measured, request, pipeline=pipeline))
            if differences := _differences(measured, request, setups.get(first.name, {})):
                found.warn(Caution.UNEQUAL, differences)
    release_weights()
    known = list(dict.fromkeys(row["arm"] for row in estimates))
    if unknown := [arm for arm in settings.named_arms() if arm not in known]:
        raise UserError(f"a comparison names the unknown arm '{unknown[0]}' ({suggest(unknown[0], known)})")

    open_ended = {name for name, one in settings.claimed() if one.metric in ATTRIBUTE_METRICS and not one.attribute}
    for found in assessments:
        if predictions.skipped and found.request.claim in open_ended:
            found.warn(Caution.UNUSED_COLUMNS, ", ".join(predictions.skipped))
    declared = settings.all_claims()
    order = [*declared, ""]
    assessments.sort(key=lambda found: order.index(found.request.claim))
    comparisons = _table("comparisons", conclude(assessments, controlled=settings.positive_control is not None))
    rows = rows_of(comparisons)
    by_claim = grouped(rows, lambda row: row.claim)
    claims = _table("claims", [_claim(name, claim.statement, by_claim[name]) for name, claim in declared.items()])
    own_cohort = [row for row in estimates if row["condition"] in {one.name for one in conditions}]
    figures = headline(own_cohort, judged_claims(rows_of(claims), rows))
    return Evaluation(_table("estimates", estimates), comparisons, claims, figures, tuple(predictions.notices))


def _table(name: str, rows: list[Record]) -> pd.DataFrame:
    """Those of the whole task come first."""
    return as_table(name, sorted(map(with_plain_reason, rows), key=lambda row: bool(row["finding"])))


def _differences(measured: MeasuredCondition, request: Request, setups: Mapping[str, Mapping[str, str]]) -> str:
    """Where the two arms' models, image sizes or budgets differ. A post-hoc baseline has those of its arm."""
    if request.claim == POSITIVE_CONTROL:  # any effect that is known to be there will do
        return ""
    ours, theirs = (setups.get(measured.baselines.get(arm, (arm,))[0], {}) for arm in (request.arm, request.control))
    differing = [what for what in ours if what != "method" and ours[what] != theirs.get(what, ours[what])]
    if "method" in ours and ours["method"] == theirs.get("method"):
        # Then the question is which model is better, or else how much of it to train.
        question = next((what for what in ("model", "trained") if what in differing), None)
        differing = [what for what in differing if what != question]
    return ", ".join(f"{what} ({ours[what]} against {theirs[what]})" for what in differing)


def _claim(name: str, statement: str, rows: list[Row]) -> Record:
    """One `worse` refutes a claim. Otherwise it takes a verdict only if all its comparisons share it."""
    counts = Counter(row.verdict for row in rows)
    if decisive := [verdict for verdict in ("worse", "undefined") if verdict in counts]:
        verdict = decisive[0]
    else:
        verdict = next(iter(counts)) if len(counts) == 1 else "inconclusive"
    tally = ", ".join(f"{count} {one}" for one, count in counts.most_common())
    outcome = overall([row.outcome for row in rows])
    weakest = deciding(rows, verdict, outcome)
    warnings = [warning for row in rows for warning in warnings_of(row)]
    return {
        "outcome": outcome,
        "reason": marked_reason(weakest),
        "settled_by": weakest.settled_by,
        "claim": name,
        "statement": statement,
        "verdict": verdict,
        "finding": rows[0].finding if len({row.finding for row in rows}) == 1 else EVERY_FINDING,
        "about": weakest.about,
        **remark_cells(warnings, [f"comparisons: {tally}", *reasons_undefined(rows)]),
    }
