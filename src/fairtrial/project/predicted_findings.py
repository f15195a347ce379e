"""The rows that `predict` writes for findings and cuts: one for each case and finding, as in a trial's predictions."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.cohorts.findings import as_table
from fairtrial.cohorts.readers import finding_labels
from fairtrial.cohorts.settings import Manifest
from fairtrial.config.errors import UserError
from fairtrial.project.prediction_table import GivenTable, scored_columns
from fairtrial.tables.findings import finding_key
from fairtrial.tables.names import column_name, fold
from fairtrial.training.result import Result
from fairtrial.training.targets import UNKNOWN, Target, target_of
from fairtrial.trials.operating_point import binary_calls


def scored_table(
    cases: pd.DataFrame, origin: pd.Series, card: dict[str, Any], result: Result, given: GivenTable | None, path: Path
) -> pd.DataFrame:
    """`cases` with their scores, and a case's rows together. `origin` is each one's row in the given table."""
    target = target_of(card)
    if not target.EXCLUSIVE:
        marks = _findings_in(given, card, path) if given else None
        tables = [
            _finding_rows(cases, target, result, None if marks is None else marks.loc[origin].to_numpy(), "label")
        ]
    else:
        whole = cases.join(scored_columns(result, target.names))
        if not any(target.binaries):
            return whole
        column = given.roles.get("label", "") if given else ""
        grades = _grades_in(cases[column], target) if column else None
        whole.insert(len(cases.columns), "finding", "")
        tables = [whole, _finding_rows(cases, target, result, grades, column)]
    return pd.concat(tables).sort_index(kind="stable")


def _grades_in(cells: pd.Series, target: Target) -> np.ndarray:
    places = {fold(name): place for place, name in enumerate(target.names)}
    return np.array([places.get(fold(cell), UNKNOWN) for cell in cells], np.int64)


def _findings_in(given: GivenTable, card: dict[str, Any], path: Path) -> pd.DataFrame | None:
    """The table's labels of the model's findings, read as its own table's were; None if it has none."""
    rules, rows, roles = card["table"], given.rows, dict(given.roles)
    if rules["findings"] is True:
        roles |= {"finding": "finding"} if "finding" in rows and "finding" not in roles else {}
        columns: bool | list[str] = "label" in roles
    else:
        columns = [name for name in card["classes"] if column_name(name) in rows]
    if not columns:
        return None
    settings = Manifest(
        reader="manifest",
        dataset="own",
        findings=columns,
        repeated_images="findings",
        # If the model's cohort had no blanks, these are yet to be labelled.
        blank_labels="negative" if rules["blank_labels"] == "negative" else "skip",
        uncertain_labels=rules["uncertain_labels"],
    )
    images = rows[roles["image"]] if "image" in roles else rows.index.to_series()
    try:
        labels, names = finding_labels.read(rows, roles, images, settings, path, [])
    except UserError as error:  # the scores do not need them
        print(f"note: the labels are not written. {error}", file=sys.stderr)
        return None
    marks = pd.DataFrame(as_table(labels), rows.index, list(map(finding_key, names)))
    return marks.reindex(columns=list(map(finding_key, card["classes"])), fill_value=UNKNOWN)


def _finding_rows(
    cases: pd.DataFrame, target: Target, result: Result, labels: np.ndarray | None, label_column: str
) -> pd.DataFrame:
    """An unknown label is blank."""
    scores, calls, tables = target.binary_scores(result.scores), binary_calls(target, result), []
    for place, name in enumerate(target.binaries):
        table = cases.assign(finding=name)
        if labels is not None:
            truth = target.binary_labels(labels)[:, place]
            table[label_column] = np.where(truth == UNKNOWN, "", truth.astype(str))
        tables.append(table.assign(prediction=calls[:, place].astype(str), score=scores[:, place]))
    return pd.concat(tables)
