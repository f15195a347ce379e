"""A manifest with the columns of further tables."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Join
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Exclusion, Remark, Remarks
from fairtrial.config.settings import suggest
from fairtrial.tables.errors import refuse
from fairtrial.tables.ids import ROUNDED, id_columns, id_key, is_rounded
from fairtrial.tables.names import MISSING, column_name
from fairtrial.tables.reading import read_table


def joined(
    path: Path,
    wanted: list[str],
    joins: Sequence[Join],
    folder: Folder | None,
    encoding: str | None,
    remarks: Remarks,
    never_blank: str | None = None,
) -> pd.DataFrame:
    """Only `wanted` columns and ids are added, so that a table's others may vary between the rows of one key.

    A row is left out if the table that gives the column `never_blank` has no row for it.
    """
    notes: list = []
    table = read_table(path, joins[0].key if joins else wanted, encoding, notes)
    needed = {*wanted, *(column_name(name) for join in joins for name in join.key), "subject", "split", "text"}
    offered = list(table)
    for join in joins:
        assert folder
        other_path, keys = folder.require(join.file), list(map(column_name, join.key))
        other = read_table(other_path, keys, encoding, notes)
        offered += list(other)
        if absent := [key for key in keys if key not in table]:
            raise UserError(f"{path}: no column '{absent[0]}' to join {join.file} by ({suggest(absent[0], table)})")
        ours, theirs = _keys(table, keys, path), _keys(other, keys, other_path)
        ids = [name for name, _ in id_columns(other) if other[name].groupby(theirs[theirs != ""]).nunique().max() == 1]
        added = [name for name in other if name in {*needed, *ids} and name not in table]
        other = other[added].assign(**{"": theirs})[theirs != ""].drop_duplicates()
        refuse(other[""].duplicated(keep=False), other[""].rename(keys[0]), other_path, "repeats with other values")
        if (unmatched := ~ours.isin(other[""])).all():
            raise UserError(f"{other_path}: no row has the {' and '.join(keys)} of a row of {path}")
        if unmatched.any():
            fate = "they were left out" if never_blank in added else "its cells count as blank"
            text = f"{unmatched.sum():,} of {len(table):,} rows have no row in {join.file}, so {fate}."
            remarks.append(
                Exclusion.of(unmatched.sum(), "not in the table of labels", text) if never_blank in added else text
            )
        if never_blank in added:
            table, ours = table[~unmatched], ours[~unmatched]
        table = table.assign(**{name: ours.map(other.set_index("")[name]).fillna("") for name in added})
    if absent := [name for name in wanted if name not in table]:
        raise UserError(
            f"{path}: no column '{absent[0]}', here or in the joined tables ({suggest(absent[0], offered)})"
        )
    remarks += [Remark.local(str(note)) for note in notes]  # they name the table's path
    return table


def _keys(table: pd.DataFrame, keys: list[str], path: Path) -> pd.Series:
    for key in keys:
        refuse(table[key].map(is_rounded), table[key], path, ROUNDED)
    parts = [table[key].map(id_key) for key in keys]
    parts = [part.mask(part.isin(MISSING), "") for part in parts]  # two rows without an id are not the same patient's
    return parts[0].str.cat(parts[1:], sep=" ").str.strip() if parts[1:] else parts[0]
