"""The labels and scores of several findings, whether each has its own columns or its own rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.inputs.questions import Question, binary
from fairtrial.evaluation.inputs.score_columns import BARE, NAME_THEM, Family, class_columns, possible_score_columns
from fairtrial.evaluation.inputs.scores import ScoreColumns, numbers_or_blanks
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.tables.findings import MAX_FINDINGS, finding_key, from_columns, from_lists
from fairtrial.tables.labels import COMMON, NEGATIVE, POSITIVE, UNKNOWN_LABELS
from fairtrial.tables.names import column_name, fold

_CALLS = (Family("prediction_"), Family("pred_"), Family("", "_prediction"), Family("", "_pred"))


def in_columns(source: NamedTable, stated: Stated, notices: list[str]) -> Iterator[Question]:
    """Of a table with a row for each case and run, and a column of scores for each finding."""
    labels = _labels(source, stated, notices)
    used = {"label", *stated.label_columns.values()}
    outputs = NamedTable(source.frame.drop(columns=list(used), errors="ignore"), source.name)
    columns = _score_columns(outputs, labels, stated, notices)
    if len(columns) > MAX_FINDINGS:
        raise UserError(f"{source.name}: has {len(columns):,} findings. Pick up to {MAX_FINDINGS} with --positive")
    used |= {*columns.values(), *possible_score_columns(outputs, list(labels))}
    scores = _scores(outputs, list(columns.values()), stated, notices)
    for name, column in columns.items():
        truth, failed, calls = labels[name].to_numpy(), np.isnan(scores[column]), None
        if own := _column_of_calls(outputs, name, column):
            calls, used = _yes_or_no(outputs, own), used | {own}
            failed |= np.isnan(calls)
        yield Question(name, binary(truth, scores[column], calls, used), rows=~np.isnan(truth), failed=failed)


def in_rows(source: NamedTable, names: dict[str, np.ndarray], stated: Stated, notices: list[str]) -> Iterator[Question]:
    """Of a table with a row for each case, run and finding. `names` gives each finding's rows."""
    ours = np.logical_or.reduce(list(names.values()))
    part = NamedTable(source.frame[ours], source.name)
    truth = np.full(len(source), np.nan, np.float32)
    if not stated.label_columns and (not stated.findings or _says_yes_or_no(part, "label", {"-1", "u", "uncertain"})):
        found, remarks = from_columns(_text(part, ["label"]), source.name, stated.blank, stated.uncertain)
        truth[ours] = found["label"]
        notices += remarks
    else:  # each row has the labels of all findings, as those of another file give them
        labels = _labels(source, stated, notices).rename(columns=finding_key)
        for name, rows in names.items():
            if finding_key(name) not in labels:
                raise UserError(f"{source.name}: no label names the finding '{name}'. Pick the others with --positive")
            truth[rows] = labels[finding_key(name)][rows]
    if "score" not in source and "prediction" not in source:
        raise UserError(
            f"{source.name}: needs a column 'score' or 'prediction'. Name yours with --score or --prediction"
        )
    scores, calls, failed = None, None, np.zeros(len(source), bool)
    if "score" in source:
        scores = np.zeros(len(source))
        scores[ours] = _scores(part, ["score"], stated, notices)["score"]
        failed |= np.isnan(scores)
    if "prediction" in source and any(part.text("prediction").names):
        calls = np.zeros(len(source))
        calls[ours] = _yes_or_no(part, "prediction")
        failed |= np.isnan(calls)
    elif scores is None:
        raise UserError(f"{source.name}: column 'prediction' is blank")
    outcomes = binary(truth, scores, calls, {"finding", *stated.label_columns.values()})
    for name, rows in names.items():
        yield Question(name, outcomes, rows=rows & ~np.isnan(truth), failed=failed)


def pick(names: list[str], picked: list[str], where: str) -> list[str]:
    """The findings that the user names, as the table spells them; or else all."""
    by_key = {finding_key(name): name for name in names}
    for name in picked:
        if finding_key(name) not in by_key:
            raise UserError(f"{where}: no finding '{name}' ({suggest(name, names)})")
    return list(dict.fromkeys(by_key[finding_key(name)] for name in picked)) or names


def _text(source: NamedTable, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame({column: source.text(column).cells() for column in columns}, source.frame.index, dtype=object)


def _labels(source: NamedTable, stated: Stated, notices: list[str]) -> pd.DataFrame:
    """A column for each finding."""
    if stated.label_columns:
        names = pick(list(stated.label_columns), list(stated.positives), source.name)
        cells = _text(source, [stated.label_columns[name] for name in names])
        labels, remarks = from_columns(cells, source.name, stated.blank, stated.uncertain)
        labels = labels.set_axis(names, axis=1)
    elif _says_yes_or_no(source, "label", {"-1"}):
        raise UserError(f"{source.name}: --findings needs labels that list findings, or a --label for each finding")
    else:
        cells = _text(source, ["label"])
        labels, remarks = from_lists(cells["label"], source.name, stated.positives, stated.blank, stated.uncertain)
    notices += remarks
    return labels


def _says_yes_or_no(source: NamedTable, column: str, others: set[str]) -> bool:
    return set(map(fold, source.text(column).names)) <= NEGATIVE | POSITIVE | UNKNOWN_LABELS | others


def _yes_or_no(source: NamedTable, column: str) -> np.ndarray:
    calls = from_columns(_text(source, [column]), source.name, blank="skip")[0][column]
    return calls.to_numpy()


def _score_columns(source: NamedTable, labels: pd.DataFrame, stated: Stated, notices: list[str]) -> dict[str, str]:
    """By finding. One that the model does not score is left out, unless the user named it."""
    names = list(labels)
    if not names:
        raise UserError(f"{source.name}: the labels name no finding")
    if len(names) == 1 and "score" in source:
        return {names[0]: "score"}
    first = Coded(labels.fillna(0).to_numpy().argmax(axis=1), names)
    found = class_columns(source, names, first, stated.scale, notices)
    bare = BARE.columns(source)
    found = found or {name: column_name(name) for name in names if column_name(name) in bare}
    unscored = [name for name in names if name not in found]
    if unscored and (stated.positives or stated.label_columns or len(unscored) == len(names)):
        commonest = max(unscored, key=lambda name: labels[name].sum())
        raise UserError(f"{source.name}: no column holds the scores of {commonest}. {NAME_THEM}")
    if unscored:  # a rare label may be a note on one patient, so it is only counted
        once = ~source.frame.duplicated([next(role for role in ("subject", "case", *source.frame) if role in source)])
        common = [name for name in unscored if labels[name][once.to_numpy()].sum() >= COMMON]
        rare = [f"{len(unscored) - len(common):,} rare labels"] if len(common) < len(unscored) else []
        notices.append(f"Left out, as no column holds their scores: {', '.join([*common, *rare])}.")
    if (unlabelled := [found[name] for name in found if name not in names]) and not stated.positives:
        notices.append(f"Left out, as no label names their findings: {', '.join(unlabelled)}.")
    return {name: found[name] for name in names if name in found}


def _scores(source: NamedTable, columns: list[str], stated: Stated, notices: list[str]) -> dict[str, np.ndarray]:
    """With NaN where there is none. They are read together, since one model's scores have one scale."""
    values = {column: numbers_or_blanks(source, column) for column in columns}
    filled = source.frame.assign(**{column: np.where(np.isnan(own), 0, own) for column, own in values.items()})
    scores = ScoreColumns(NamedTable(filled, source.name), columns, stated.scale, notices)
    return {column: np.where(np.isnan(own), np.nan, scores.of_finding(column)) for column, own in values.items()}


def _column_of_calls(source: NamedTable, finding: str, scores: str) -> str | None:
    """Such as `pred_Edema`, with 0 and 1, beside `prob_Edema`."""
    columns = [f"{family.before}{column_name(finding)}{family.after}" for family in _CALLS]
    return next(
        (one for one in columns if one in source and one != scores and _says_yes_or_no(source, one, set())), None
    )
