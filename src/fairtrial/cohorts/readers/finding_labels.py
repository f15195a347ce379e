"""A manifest's findings: a column for each, a column of lists, or a row for each."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.cohorts.findings import UNKNOWN, as_labels
from fairtrial.cohorts.options import option
from fairtrial.cohorts.readers.classes import unified
from fairtrial.cohorts.settings import Manifest
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remarks
from fairtrial.config.settings import suggest
from fairtrial.tables.errors import refuse
from fairtrial.tables.findings import finding_key, from_columns, from_lists
from fairtrial.tables.labels import NEGATIVE, POSITIVE, UNKNOWN_LABELS
from fairtrial.tables.names import column_name, fold, natural


def read(
    table: pd.DataFrame, roles: dict[str, str], images: pd.Series, settings: Manifest, where: Path, remarks: Remarks
) -> tuple[pd.Series, list[str]]:
    """Each row's label, and the findings' names. `images` tells which rows are of one image."""
    rules = settings.blank_labels, settings.uncertain_labels
    if names := settings.finding_columns():
        if len(set(map(finding_key, names))) < len(names):
            raise UserError(f"{where}: a column of findings is named twice")
        marks, done = from_columns(table[list(map(column_name, names))], where, *rules)
        marks = _picked(marks.set_axis(names, axis=1), settings, where)
    elif "finding" in roles:
        answers, done = from_columns(table[[roles["label"]]], where, *rules)
        marks = _from_rows(table[roles["finding"]], answers[roles["label"]], images, settings, where)
        marks = _picked(marks, settings, where)
    else:
        _require_names(table[roles["label"]], where)
        marks, done = from_lists(table[roles["label"]], where, settings.positives(), *rules)
        if settings.repeated_images == "findings":
            marks = _in_any_row(marks, images)
    if marks.columns.empty:
        raise UserError(f"{where}: the labels name no finding")
    remarks += done
    return as_labels(marks.fillna(UNKNOWN).to_numpy(), table.index), list(marks)


def _require_names(cells: pd.Series, where: Path) -> None:
    if set(map(fold, cells.unique())) <= POSITIVE | NEGATIVE | UNKNOWN_LABELS:
        raise UserError(
            f"{where}: column '{cells.name}' says yes or no, and names no finding. List a column for each finding with "
            f"{option('findings: [A, B]')}, or name each row's finding in a column called `finding`"
        )


def _picked(marks: pd.DataFrame, settings: Manifest, where: Path) -> pd.DataFrame:
    known = {finding_key(name): name for name in marks}
    for name in settings.positives():
        if finding_key(name) not in known:
            raise UserError(f"{where}: no finding '{name}' ({suggest(name, known.values())})")
    return marks[list(dict.fromkeys(known[finding_key(name)] for name in settings.positives())) or list(marks)]


def _in_any_row(marks: pd.DataFrame, images: pd.Series) -> pd.DataFrame:
    """An image has what any of its rows lists, and lacks only what all of them do."""
    present, unknown = (one.groupby(images).transform("any") for one in (marks == 1, marks.isna()))
    return present.astype(float).mask(unknown & ~present)


def _from_rows(
    named: pd.Series, answers: pd.Series, images: pd.Series, settings: Manifest, where: Path
) -> pd.DataFrame:
    """Each row says yes or no to the finding that it names. A finding without a row is like a blank label."""
    refuse(named == "", named, where, "is blank")
    named = unified(named)
    pairs = answers.groupby([images, named])
    refuse(pairs.transform("nunique") > 1, named, where, "names a finding to which one image's rows say yes and no")
    absent = 0 if settings.blank_labels == "negative" else np.nan
    marks = pairs.max().unstack(fill_value=absent)
    if settings.blank_labels == "error" and not (marks == 0).any(axis=None):
        raise UserError(
            f"{where}: no label is 0, so a finding without a row could be absent or unknown. Say which with "
            f"{option('blank_labels')}, as negative or skip"
        )
    return marks.loc[images, sorted(marks, key=natural)].set_axis(images.index)
