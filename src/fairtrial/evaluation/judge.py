"""From predictions and declared claims to an evaluation."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from types import MappingProxyType

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.attributes import UNKNOWN, attribute_name
from fairtrial.evaluation.inputs.external import external_conditions
from fairtrial.evaluation.inputs.predictions import Predictions, load
from fairtrial.evaluation.metrics import ATTRIBUTE_METRICS, METRICS
from fairtrial.evaluation.result_files import Record, remark_cells
from fairtrial.evaluation.results import Evaluation, as_table, rows_of
from fairtrial.evaluation.rows import Row, deciding, grouped, judged_claims, reasons_undefined, warnings_of
from fairtrial.evaluation.settings import POSITIVE_CONTROL, Comparison, JudgeSettings
from fairtrial.evaluation.statistics.inference import holm
from fairtrial.evaluation.statistics.quantities import Contrast, Key, left_out
from fairtrial.evaluation.statistics.weights import release_weights
from fairtrial.evaluation.verdicts.comparisons import compare
from fairtrial.evaluation.verdicts.decisions import (
    FAILED_CONTROL,
    HOLDS,
    NOTHING,
    OPEN,
    RULED_OUT,
    Decision,
    decide,
    overall,
)
from fairtrial.evaluation.verdicts.findings import Finding, Request
from fairtrial.evaluation.verdicts.group_names import find_group
from fairtrial.evaluation.verdicts.headline import headline
from fairtrial.evaluation.verdicts.measured import MeasuredCondition, measure_condition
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
    findings: list[Finding] = []
    for condition, own in [*((one, internal) for one in conditions), *outside]:
        measured = measure_condition(condition, own, arm_notes, reservations.get(condition.name, {}), metrics)
        estimates += measured.estimates()
        for request in _requests(measured, own, condition.name):
            findings.append(finding := compare(measured, request, pipeline=pipeline))
            if differences := _differences(measured, request, setups.get(condition.name, {})):
                finding.warn(Caution.UNEQUAL, differences)
    release_weights()
    known = list(dict.fromkeys(row["arm"] for row in estimates))
    if unknown := [arm for arm in settings.named_arms() if arm not in known]:
        raise UserError(f"a comparison names the unknown arm '{unknown[0]}' ({suggest(unknown[0], known)})")

    open_ended = {name for name, one in settings.claimed() if one.metric in ATTRIBUTE_METRICS and not one.attribute}
    for finding in findings:
        if predictions.skipped and finding.row["claim"] in open_ended:
            finding.warn(Caution.UNUSED_COLUMNS, ", ".join(predictions.skipped))
    declared = settings.all_claims()
    order = [*declared, ""]
    findings.sort(key=lambda finding: order.index(finding.row["claim"]))
    comparisons = as_table("comparisons", conclude(findings, controlled=settings.positive_control is not None))
    rows = rows_of(comparisons)
    by_claim = grouped(rows, lambda row: row.claim)
    claims = as_table("claims", [_claim(name, claim.statement, by_claim[name]) for name, claim in declared.items()])
    own_cohort = [row for row in estimates if row["condition"] in {one.name for one in conditions}]
    figures = headline(own_cohort, judged_claims(rows_of(claims), rows))
    return Evaluation(as_table("estimates", estimates), comparisons, claims, figures, tuple(predictions.notices))


def conclude(findings: list[Finding], *, controlled: bool = False) -> list[Record]:
    """A trial's rows, with their verdicts and outcomes. `controlled` says that one claim is its positive control."""
    family = [place for place, finding in enumerate(findings) if finding.row["claim"] and finding.p is not None]
    adjusted = dict(zip(family, holm(np.array([findings[place].p for place in family])), strict=True))
    rows = [finding.conclude(adjusted.get(place)) for place, finding in enumerate(findings)]
    by_claim: dict[str | int, list[int]] = {}
    for place, row in enumerate(rows):
        by_claim.setdefault(row["claim"] or place, []).append(place)  # an exploratory row stands alone
    for places in by_claim.values():
        decisions = decide([findings[place].evidence(rows[place]["verdict"]) for place in places])
        for place, decision in zip(places, decisions, strict=True):
            rows[place] |= asdict(decision)
    controls = [rows[place] for place in by_claim[POSITIVE_CONTROL]] if controlled else []
    if failed := [row for row in controls if row["outcome"] != HOLDS]:
        remedy = failed[0]["settled_by"] or NOTHING  # what settles the control would settle these claims too
        reason = FAILED_CONTROL if remedy == NOTHING else f"{FAILED_CONTROL}: {remedy} would settle that"
        for row in rows:
            if row["outcome"] == RULED_OUT:
                row |= asdict(Decision(OPEN, reason, remedy))
    return rows


def _differences(measured: MeasuredCondition, request: Request, setups: Mapping[str, Mapping[str, str]]) -> str:
    """Where the two arms' models, image sizes or budgets differ. A post-hoc baseline has those of its arm."""
    ours, theirs = (setups.get(measured.baselines.get(arm, (arm,))[0], {}) for arm in (request.arm, request.control))
    return ", ".join(
        f"{what} ({ours[what]} against {theirs[what]})" for what in ours if ours[what] != theirs.get(what, ours[what])
    )


def _claimed_keys(measured: MeasuredCondition, comparison: Comparison) -> Iterator[tuple[Key, Remark | None]]:
    """Each with a warning of the groups that its claim leaves out."""
    metric, attributes = comparison.metric, [attribute_name(name) for name in comparison.attribute]
    if metric in ATTRIBUTE_METRICS:
        if not (attributes := attributes or list(measured.split.attributes)):
            raise UserError(f"{metric} compares groups, but there is no attribute")
        yield from ((Key(metric, name), None) for name in attributes)
    elif comparison.group is not None:
        group = find_group(measured.split, attributes[0], comparison.group)
        if not comparison.control and comparison.target is None and not isinstance(group, Contrast):
            raise UserError(f"'{group}' is one group and no contrast, so its claim needs a `target`")
        yield Key(metric, attributes[0], group.name if isinstance(group, Contrast) else group), None
    elif not attributes:
        yield Key(metric), None
    else:
        for name in attributes:
            groups = [Key(metric, name, group) for group in measured.split.attributes[name].groups if group != UNKNOWN]
            present = [key for key in groups if key in measured.quantities]
            small = [key for key in present if measured.quantities[key].too_small]
            if small and len(present) - len(small) >= 2:
                yield from ((key, left_out(name, [one.group for one in small])) for key in present if key not in small)
            else:
                # An attribute with no known group must leave the claim undefined, not pass unseen.
                yield from ((key, None) for key in present or [Key(metric, name, "any group")])


def _requests(measured: MeasuredCondition, settings: JudgeSettings, condition: str) -> Iterator[Request]:
    """The claimed comparisons of one condition, then the exploratory ones."""
    claimed = dict.fromkeys(
        Request(name, one.arm, one.control, key, one.margin, one.expect, one.target or 0, warning)
        for name, one in settings.claimed()
        if one.condition in (None, condition)
        for key, warning in _claimed_keys(measured, one)
    )
    yield from claimed
    done = {(request.arm, request.control, request.key) for request in claimed}
    pairs = [pair for pair in settings.pairs() if set(pair) <= set(measured.arms)]
    for arm, control in dict.fromkeys([*pairs, *_baseline_pairs(measured, pairs)]):
        # A claimed gap is read beside each group's own change.
        behind = {
            (metric, request.key.attribute)
            for request in claimed
            if (request.arm, request.control) == (arm, control) and request.key.attribute
            for metric in METRICS[request.key.metric].built_on or (request.key.metric,)
        }
        for key in measured.quantities:
            wanted = key.metric in settings.metrics or (key.metric, key.attribute) in behind
            repeats = METRICS[key.metric].needs_scores and (arm, control) not in pairs  # no threshold changes these
            if wanted and not repeats and key.group != UNKNOWN and (arm, control, key) not in done:
                yield Request("", arm, control, key, settings.margin)


def _baseline_pairs(measured: MeasuredCondition, pairs: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """Each post-hoc baseline stands in for its arm as a control, and is itself compared with that arm."""
    for baseline, (base, *method) in measured.baselines.items():
        rivals = [arm for arm, control in pairs if control == base and arm not in measured.baselines]
        yield from ((arm, baseline) for arm in method or rivals)
        if not method:
            yield baseline, base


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
        "reason": weakest.reason,
        "settled_by": weakest.settled_by,
        "claim": name,
        "statement": statement,
        "verdict": verdict,
        **remark_cells(warnings, [f"comparisons: {tally}", *reasons_undefined(rows)]),
    }
