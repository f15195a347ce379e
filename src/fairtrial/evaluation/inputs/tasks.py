"""What kind of task a predictions table holds, and so what its models are judged on."""

from dataclasses import replace

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs import findings
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.grades import grade_questions
from fairtrial.evaluation.inputs.labels import read_outcomes
from fairtrial.evaluation.inputs.questions import Question
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.inputs.values import require_one_scale, value_question
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.tables.findings import MAX_FINDINGS
from fairtrial.tables.names import column_name


def has_finding_rows(source: NamedTable, stated: Stated | None) -> bool:
    """In a user's table of classes, `finding` may be a mere attribute. Each case then has only one."""
    if "finding" not in source:
        return False
    if stated is None:
        return True
    if "case" not in source:
        return False
    cases = source.frame[["case", "finding"]].drop_duplicates()["case"]
    return bool(cases.duplicated().any()) or (stated.findings and "score" in source)


def read_questions(
    source: NamedTable, stated: Stated | None, settings: JudgeSettings, ordered: bool, notices: list[str]
) -> list[Question]:
    """The whole task comes first, if the table has one."""
    own = stated or Stated()
    is_long = has_finding_rows(source, stated) and "finding" not in map(column_name, settings.needed_columns())
    rows = _rows_by_finding(source, own) if is_long else {}
    if own.values and own.positives and not rows:
        raise UserError("--positive names a class or a finding, and a --value has none")
    if values := own.values or (["value"] if "value" in source and "label" not in source and not stated else []):
        columns = [value_question(source, name) for name in values]
        for column in () if settings.lower_is_better else columns:  # errors do differ by such factors
            require_one_scale(source, column)
        if not rows:
            return columns
        if len(values) > 1:
            raise UserError(f"{source.name}: has a row for each finding, so name one --value")
        [whole] = columns
        outcomes = replace(whole.outcomes, columns={"finding", *whole.outcomes.columns})
        return [replace(whole, finding=name, outcomes=outcomes, rows=whole.rows & at) for name, at in rows.items()]
    if "label" not in source and not own.label_columns:
        raise UserError(f"{source.name}: no column 'label' ({suggest('label', source.frame.columns[:30])})")
    if not rows:
        if own.findings:
            return list(findings.in_columns(source, own, notices))
        return _whole_task(source, stated, settings, ordered, notices)
    questions = []
    if (at := rows.pop("", None)) is not None:
        part = source.frame[at].drop(columns="finding")
        unused = [
            name for name in ("score", "prediction") if name in part and not any(NamedTable(part, "").text(name).names)
        ]
        for question in _whole_task(
            NamedTable(part.drop(columns=unused), source.name), stated, settings, ordered, notices
        ):
            if question.finding not in rows:
                questions.append(_spread(question, at))
    return questions + (list(findings.in_rows(source, rows, own, notices)) if rows else [])


def _whole_task(
    source: NamedTable, stated: Stated | None, settings: JudgeSettings, ordered: bool, notices: list[str]
) -> list[Question]:
    if ordered:
        return list(grade_questions(source, stated, settings, notices))
    return [Question("", read_outcomes(source, stated or Stated()))]


def _rows_by_finding(source: NamedTable, stated: Stated) -> dict[str, np.ndarray]:
    """In the table's order, but with the whole task first."""
    coded = source.names("finding", MAX_FINDINGS + 1, blanks=not (stated.findings or stated.values))
    first = np.unique(coded.codes, return_index=True)[1]
    names = sorted(coded.names, key=lambda name: (bool(name), first[coded.names.index(name)]))
    picked = findings.pick(names, list(stated.positives), source.name)
    return {name: coded.codes == coded.names.index(name) for name in picked}


def _spread(question: Question, rows: np.ndarray) -> Question:
    """A question that was read from some rows, as one of the whole table."""
    place, read = (np.cumsum(rows) - 1).clip(0), question.outcomes
    outcomes = replace(
        read,
        labels=read.labels[place],
        predictions=read.predictions[place],
        scores=[column[place] for column in read.scores],
        columns={"finding", *read.columns},
    )
    return replace(question, outcomes=outcomes, rows=rows)
