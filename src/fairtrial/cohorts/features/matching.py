"""Which row of each file of features belongs to each row of a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.cohorts.columns import as_spelt_in, case_id
from fairtrial.cohorts.features.files import ArrayFile, FeatureFile, ParquetFile, open_features
from fairtrial.cohorts.options import option
from fairtrial.cohorts.readers.paths import normal
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.errors import refuse

ROW_ID = "row id"  # a column that is added to a table without ids. The name of a user's column has no space
ABSENT = -1


def place_column(name: str) -> str:
    """Of the cases: each one's row in that file."""
    return f"place in {name}"


def row_ids(count: int) -> list[str]:
    return [f"row {number}" for number in range(1, count + 1)]


def open_beside(path: Path, table_path: Path, table: pd.DataFrame, roles: list[str]) -> FeatureFile:
    """No column of the table is a feature, unless one file is both. Then only numbered columns and lists are."""
    if path.exists() and path.samefile(table_path):
        return open_features(path, {*roles, *(name for name in table if not name[-1].isdigit())})
    return open_features(path, set(table))


@dataclass(frozen=True)
class Matcher:
    files: Mapping[str, FeatureFile]
    path: Path  # of the table
    rows: pd.Index  # all of the table's, before any was left out
    skip: bool  # whether a row may lack a vector

    def locate(self, table: pd.DataFrame, column: str, label: str | None, remarks: Remarks) -> pd.DataFrame:
        """As `Search.images`, with each row's place in each file. A case's id stands in for its image file."""
        ids, places = table[column], pd.DataFrame(index=table.index)
        for name, file in self.files.items():
            found = self._in_order(file, ids) if isinstance(file, ArrayFile) else self._by_id(name, file, ids, remarks)
            places[place_column(name)] = found
        files = ids.map(normal).where((places != ABSENT).all(axis=1), "")
        return places.assign(file=files, path=files)

    def _in_order(self, file: ArrayFile, ids: pd.Series) -> pd.Series:
        if file.count != len(self.rows):
            empty = self.rows[-1] - self.rows[0] + 1 - len(self.rows)
            raise UserError(
                f"{file.path} has {file.count:,} rows, and {self.path} has {len(self.rows):,}"
                + (f", without {empty:,} that are empty or no data" if empty else "")
                + ". A .npy needs one row for each of the table's, in the same order. Parquet is matched by id"
            )
        places = pd.Series(self.rows.get_indexer(ids.index), ids.index)
        first = places.groupby(ids.map(normal)).transform("first").where(ids != "", places)
        differs = [
            own != other and not np.array_equal(file.array[own], file.array[other], equal_nan=True)
            for own, other in zip(places, first, strict=True)
        ]
        advice = "Give each row an id of its own, or name no column of ids"
        refuse(np.array(differs), ids, self.path, f"repeats an id, with another vector in {file.path.name}", advice)
        return places

    def _by_id(self, name: str, file: ParquetFile, ids: pd.Series, remarks: Remarks) -> pd.Series:
        if ids.name == ROW_ID:
            raise UserError(f"{file.path} is matched by id, so name the table's ids with {option('columns.image')}")
        key = file.id_column(str(ids.name))
        cells, ours = file.cells(key), ids.map(case_id)
        theirs = as_spelt_in(ours, cells, file.path)
        used = theirs.isin(ours) & (theirs != "")
        refuse(theirs.duplicated(keep=False) & used, cells, file.path, "gives a case more than one vector")
        if not used.any():
            examples = f"such as '{cells.iloc[0]}', is in the column {ids.name} of {self.path}, such as '{ids.iloc[0]}'"
            raise UserError(f"{file.path}: no id in the column {key}, {examples}")
        places = ours.map(pd.Series(np.flatnonzero(used), theirs[used])).fillna(ABSENT).astype(int)
        if not self.skip:
            advice = f"Leave such rows out with {option('missing_images: skip')}"
            refuse((places == ABSENT) & (ids != ""), ids, self.path, f"has no row in {file.path.name}", advice)
        if not used.all():
            remarks.append(f"{(~used).sum():,} of the {file.count:,} vectors of {name} belong to no case.")
        if spare := [column for column in file.spare if column != key and not column.startswith("__index")]:
            remarks.append(Remark.local(f"These columns of {file.path.name} are no features: {', '.join(spare[:30])}."))
        return places
