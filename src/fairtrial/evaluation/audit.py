"""Judge anyone's predictions: what `fairtrial audit` does, as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse, suggest
from fairtrial.evaluation.audit_claims import Asked, require_claimed_findings
from fairtrial.evaluation.inputs.assembly import Assembly, Table
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.grades import has_one_score
from fairtrial.evaluation.inputs.predictions import Predictions, load
from fairtrial.evaluation.inputs.runs import MAX_RUNS
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.inputs.subjects import with_subjects
from fairtrial.evaluation.inputs.values import is_lower_better
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.result_files import FILES, is_result_file
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import TOLERANCE, JudgeSettings, parts
from fairtrial.evaluation.verdicts.reversed_scores import doubt_reversed
from fairtrial.tables.ids import Unit
from fairtrial.tables.names import BlankRule, UncertainRule, column_name

_LOST = "without a known outcome and an output of every model"
# Those that take a score for a probability. One score for all grades only puts the cases in order.
_OF_PROBABILITIES = {"brier", "ece", "calibration_slope", "calibration_intercept", "net_benefit"}


@dataclass(frozen=True, kw_only=True)
class Audit(Evaluation):
    """An evaluation that keeps the checked predictions, from which a report draws its curves."""

    predictions: Predictions
    settings: JudgeSettings
    unit: Unit  # what a subject is
    headers: dict[str, str]  # as the tables spell them
    label_column: str | None  # if it has a name of its own
    offered: int  # test cases before any was left out
    left_out: list[tuple[int, str]]  # how many, and why

    def write(self, directory: str | Path) -> None:
        """Write the four result files. Only those of an earlier audit are replaced."""
        require_own_results(Path(directory))
        super().write(directory)


def require_own_results(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise UserError(f"--out {directory} is a file; name a folder")
    for path in (directory / name for name in FILES):
        if path.exists() and not is_result_file(path):
            raise UserError(f"the results would overwrite {path}, which no audit wrote; choose another --out")


def audit(
    table: Table | Sequence[Table],
    *,
    groups: Sequence[str] = (),
    compare: Sequence[str] = (),
    metrics: Sequence[str] = (),
    margin: float | str | None = None,
    bins: Mapping[str, Sequence[float]] | None = None,
    contrasts: Mapping[str, Sequence[str]] | None = None,
    posthoc: Sequence[str] = (),
    resamples: int = 2000,
    columns: Mapping[str, str] | None = None,
    positive: str | Sequence[str] | None = None,
    expect: str | None = None,
    target: float | None = None,
    operating_point: Mapping[str, float] | None = None,
    scores: Sequence[str] = (),
    labels: Table | None = None,
    logits: bool = False,
    blank: str = "error",
    uncertain: str = "class",
    encoding: str | None = None,
    subset: bool = False,
    percent: bool = False,
    class_scores: Mapping[str, str] | None = None,
    codes: Sequence[str] = (),
    worse_than_chance: bool = False,
    cluster: str | None = None,
    adjust: Sequence[str] = (),
    prevalence: float | None = None,
    risk: float | None = None,
    tolerance: float = TOLERANCE,
    findings: bool | Sequence[str] = False,
    ordinal: bool | Sequence[str] = False,
    cuts: Sequence[str | int] = (),
    values: Sequence[str] = (),
    lower_is_better: bool | None = None,
    per_subject: str | None = None,
    claimed_findings: Sequence[str] = (),
) -> Audit:
    """Audit a predictions table, or the file that holds one.

    Each `ARM:CONTROL` in `compare` is claimed to differ on each of `metrics` (by default `auc`), given as
    `METRIC[:ATTRIBUTE[:GROUP]]`; all other metrics are explored. `columns` maps a role, such as `label`, to its column.
    With `expect` or `target` and no `compare`, the claims are about each arm alone. Several tables, or several `scores`
    columns, are an arm each, and `labels` is a table of the cases' labels and attributes. `positive` is one class, or
    a list of those that are positive together. `class_scores` maps a class to the column of its scores.

    `findings` is True, or else lists the columns of labels, one for each finding. `ordinal` is True, or else lists the
    grades, lowest first. `values` are columns with a number for each case. Claims are about the whole task, or else
    about each of `claimed_findings`, where `all` is one claim about every finding.
    """
    options: dict[str, Any] = {
        "attributes": groups or None,
        "bins": bins or {},
        "contrasts": contrasts or {},
        "compare": compare,
    }
    options |= {"metrics": list(METRICS), "margin": margin, "posthoc": posthoc, "resamples": resamples}
    options |= {"operating_point": operating_point or {}, "cluster": cluster, "adjust": adjust, "risk": risk}
    options |= {"prevalence": prevalence, "per_subject": per_subject, "tolerance": tolerance}
    named = parse(JudgeSettings, options, "audit")  # first without the claims, so that a message names the option
    for metric in metrics:
        if (name := metric.split(":")[0]) not in METRICS:
            raise UserError(f"unknown metric '{name}' ({suggest(name, METRICS)})")
    if logits and percent:
        raise UserError("the scores cannot be both --logits and --percent")
    if both := set(map(column_name, codes)) & set(map(column_name, bins or ())):
        raise UserError(f"'{min(both)}' cannot have both --codes and --bins")
    positives = [] if positive is None else list(dict.fromkeys(map(str, np.atleast_1d(positive))))
    values, ordered = _listed(values), bool(ordinal or cuts)
    _require_one_task(findings=bool(findings), ordered=ordered, values=bool(values), positive=bool(positives))
    if lower_is_better and not values:
        raise UserError("--lower-is-better is said of a --value, and there is none")
    assembly = Assembly(
        columns=dict(columns or {}),
        scores=scores,
        class_scores=class_scores or {},
        positives=positives,
        blank=parse(BlankRule, blank, "--blank"),
        uncertain=parse(UncertainRule, uncertain, "--uncertain"),
        subset=subset,
        encoding=encoding,
        findings=bool(findings),
        label_columns={name: name for name in _listed(findings)},
        values=values,
    )
    tables = [table] if isinstance(table, pd.DataFrame | str | Path) else table
    files = [Path(one).stem for one in tables if not isinstance(one, pd.DataFrame)]
    options["lower_is_better"] = bool(values) and is_lower_better(values, files, lower_is_better, assembly.notices)
    source = assembly.assemble(tables, labels)
    claimed = [part for one in metrics for part in parts(f"{one}:".split(":")[1])]
    grouped_by = set(map(column_name, [*named.needed_columns(), *codes, *claimed]))
    source, subjects = with_subjects(source, assembly.columns, grouped_by, [*values, *assembly.label_columns])
    measured = _measured(metrics, one_score=ordered and "label" in source and has_one_score(source))
    frame, name = source.frame, source.name
    del source
    alone = not compare and (expect is not None or target is not None)
    pairs = (
        [[arm, ""] for arm in _arms(frame, name, posthoc, operating_point)]
        if alone
        else [pair.split(":") for pair in compare]
    )
    asked = Asked(
        task="values" if values else "grades" if ordered else "classes",
        metrics=metrics,
        findings=_listed(claimed_findings),
        margin=margin,
        expect=expect or "better",
        target=target,
    )
    claims = asked.claims(pairs)
    settings = parse(JudgeSettings, options | {"claims": claims}, "audit")
    stated = Stated(
        positives=positives,
        scale="logits" if logits else "percent" if percent else None,
        codes=list(map(column_name, codes)),
        blank=assembly.blank,
        uncertain=assembly.uncertain,
        ids=subjects.columns,
        knows_patients=subjects.unit == "patient",
        subset=subset,
        findings=bool(findings),
        label_columns=assembly.label_columns,
        values=values,
        grades=_listed(ordinal),
        cuts=_listed(cuts),
    )
    predictions = load(frame, settings, name=name, stated=stated, ordered=ordered)
    del frame  # as text, a large table takes more memory than all that follows
    require_claimed_findings(predictions, settings)
    try:
        found = judge(predictions, settings, metrics=measured)
        if not worse_than_chance and (doubts := doubt_reversed(found.estimates, predictions)):
            found = judge(predictions, settings, arm_notes=doubts, metrics=measured)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    notices = tuple(dict.fromkeys([*predictions.scope, *assembly.notices, *subjects.notices, *found.notices]))
    if not claims and (metrics or margin or claimed_findings):
        notices += (
            "Nothing is compared, so --metric and --margin have no effect: add --compare ARM:CONTROL, or --expect.",
        )
    return Audit(
        *(found.estimates, found.comparisons, found.claims, found.metrics, notices),
        predictions=predictions,
        settings=settings,
        unit=subjects.unit,
        headers=assembly.headers,
        label_column=(columns or {}).get("label"),
        offered=assembly.offered,
        left_out=[*assembly.left_out, *([(predictions.lost_cases, _LOST)] if predictions.lost_cases else [])],
    )


def _arms(frame: pd.DataFrame, name: str, posthoc: Sequence[str], point: Mapping[str, float] | None) -> list[str]:
    """Those that a claim without a control is about: each arm, at the operating point if it has one."""
    arms = NamedTable(frame, name).names("arm", MAX_RUNS).names if "arm" in frame else ["model"]
    return [
        arm + ending for arm in arms for ending in ([f"+{one}" for one in point] if point and arm in posthoc else [""])
    ]


def _listed(names: bool | Sequence[str | int]) -> list[str]:
    """One name alone is a list too, and a bare yes or no names nothing."""
    return [] if isinstance(names, bool) else list(dict.fromkeys(map(str, np.atleast_1d(np.array(names, object)))))


def _require_one_task(*, findings: bool, ordered: bool, values: bool, positive: bool) -> None:
    given = [flag for flag, on in (("--findings", findings), ("--ordinal", ordered), ("--value", values)) if on]
    if len(given) > 1:
        raise UserError(f"{given[0]} and {given[1]} are different tasks: pass one")
    if ordered and positive:
        raise UserError("--positive would merge the grades into two classes: with --ordinal, pass --cut")


def _measured(claimed: Sequence[str], *, one_score: bool) -> list[str]:
    left_out = _OF_PROBABILITIES if one_score else set()
    if needing := left_out & {metric.split(":")[0] for metric in claimed}:
        raise UserError(f"{min(needing)} needs a probability of each grade, and the table has one score for all")
    return [name for name in METRICS if name not in left_out]
