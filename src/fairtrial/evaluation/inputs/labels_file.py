"""Join the labels and attributes of another file to the predictions."""

import re

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.tables.findings import MAX_FINDINGS, one_row_each
from fairtrial.tables.ids import id_key, unique
from fairtrial.tables.names import column_name, fold

# What pandas, R and spreadsheets call the row numbers that they add.
_ROW_NUMBERS = r"unnamed:.*|index|idx|level_0|x|\.\.\.1|#|no\.?|nr\.?|row(_?(id|no|num|number|names?))?"


def with_labels(
    tables: list[NamedTable], truth: NamedTable, key: str, label: str
) -> tuple[list[NamedTable], np.ndarray]:
    """Each table with the columns of `truth`; and which rows of `truth` no table has a prediction for."""
    for one in (*tables, truth):
        if key not in one:
            raise UserError(f"{one.name}: no column '{key}' to find the labels by. Name the ids' column with --case")
    numbering = [name for name in truth.frame if re.fullmatch(_ROW_NUMBERS, name) and name not in (key, label)]
    shared = [name for name in numbering if name.startswith("unnamed:") or any(name in table for table in tables)]
    ids = truth.text(key).cells()
    known = unique(truth.frame.drop(columns=shared).assign(**{key: ids})[ids != ""], key, truth.name)
    joined, predicted = [], np.zeros(len(known), bool)
    for table in tables:
        rows = _rows_of(table, key, pd.Index(known[key]), truth.name)
        predicted[rows] = True
        found = NamedTable(known.iloc[rows].set_axis(table.frame.index), truth.name)
        for column in found.frame.columns.intersection(table.frame.columns).drop(key):
            _require_agreement(table, found, column, is_label=column == label)
        own = table.frame.drop(columns=shared, errors="ignore")
        joined.append(NamedTable(own.assign(**found.frame), table.name))
    return joined, pd.Index(ids).isin(known[key][~predicted])


def column_with_ids(truth: NamedTable, tables: list[NamedTable], key: str) -> str | None:
    """The one column of `truth` that holds all the tables' cases. Plain numbers could be found in any column."""
    ids = {name for table in tables if key in table for name in table.text(key).names}
    if all(id_key(name).isdecimal() for name in ids):
        return None
    found = [column for column in truth.frame if ids <= set(truth.text(column).names)]
    return found[0] if len(found) == 1 else None


def column_for_each_finding(truth: NamedTable, key: str, finding: str, label: str) -> tuple[NamedTable, dict[str, str]]:
    """A text table with a row for each case and finding, as one with a row for each case; and each finding's column."""
    names = truth.names(finding, MAX_FINDINGS)
    rows = truth.frame.assign(**{finding: names.cells()})
    repeats = rows.duplicated([key, finding]) & ~rows.duplicated([key, finding, label])
    truth.refuse(key, repeats.to_numpy(), "has a finding again, with another label")
    columns = {name: f"label_of_{column_name(name)}" for name in names.names}
    labels = rows.drop_duplicates([key, finding]).pivot(index=key, columns=finding, values=label)
    cases = one_row_each(rows, key, finding).drop(columns=[finding, label], errors="ignore")
    return NamedTable(cases.join(labels.fillna("").rename(columns=columns), on=key), truth.name), columns


def _rows_of(table: NamedTable, key: str, known: pd.Index, where: str) -> np.ndarray:
    """The place of each row's case among the `known` ones."""
    cases = table.text(key)
    places = known.get_indexer(pd.Index(cases.names))
    if (places < 0).any() and (keys := known.map(id_key)).is_unique:  # a spreadsheet has made 7 of 007
        places = keys.get_indexer(pd.Index(cases.names).map(id_key))
    table.refuse(key, places[cases.codes] < 0, f"names cases that {where} lacks")
    return places[cases.codes]


def _require_agreement(table: NamedTable, truth: NamedTable, column: str, *, is_label: bool) -> None:
    ours, theirs = (one.text(column).rename(fold, key=None).rename(id_key, key=None).cells() for one in (table, truth))
    advice = "Remove or rename one of the two"
    if is_label:
        advice = f"If it holds the model's output, pass --score {column} or --prediction {column}"
    table.refuse(column, ours != theirs, f"differs from that of {truth.name}", advice)
