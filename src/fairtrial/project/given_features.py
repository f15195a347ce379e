"""What `fairtrial new` and `predict` make of `--features`: the column of ids that ties a file to the table."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.columns import as_spelt_in, case_id
from fairtrial.cohorts.features.files import ParquetFile
from fairtrial.cohorts.features.matching import open_beside
from fairtrial.config.errors import UserError

_CASE_ID = r"id|path|(case|sample|image|img|file|scan|slide)_?(id|name|path)?"


def id_column(path: Path, table: pd.DataFrame, features: Sequence[Path], taken: Collection[str]) -> str | None:
    """The table's column of case ids. A `.npy` can do without one. `taken` are columns with other roles."""
    if table.empty:
        raise UserError(f"{path} has no rows")
    spare = [name for name in table if name not in taken]
    for file in (open_beside(one, path, table, list(taken)) for one in features):
        if isinstance(file, ParquetFile):
            return _shared_ids(path, table[spare], file)
    named = (name for name in spare if re.fullmatch(_CASE_ID, name))
    return next((name for name in named if table[name].map(case_id).is_unique and (table[name] != "").all()), None)


def _shared_ids(path: Path, table: pd.DataFrame, file: ParquetFile) -> str:
    """Of the columns that both have, the one that tells most of the file's rows apart."""
    theirs = {name: file.cells(name) for name in file.spare if name in table}
    if not theirs and (key := file.only_text_column()):  # such as a saved index, which any column may match
        theirs = dict.fromkeys(table, file.cells(key))
    most = max((cells.nunique() for cells in theirs.values()), default=0)
    places = pd.DataFrame(
        {name: _places(table[name], cells, file) for name, cells in theirs.items() if cells.nunique() == most}
    )
    if not places.notna().any(axis=None):
        raise UserError(
            f"{file.path} and {path} share no column of ids, so their rows cannot be matched. Give both a column of "
            "one name, or save the features as a .npy in the table's order"
        )
    if (places.nunique(axis=1) > 1).any():
        columns = " and ".join(places.dropna(axis=1, how="all"))
        raise UserError(f"the columns {columns} match {file.path} to {path} differently: name the ids with --image")
    return str(places.count().idxmax())


def _places(ours: pd.Series, theirs: pd.Series, file: ParquetFile) -> pd.Series:
    """Each row's first one in the file, or NaN."""
    ids = ours.map(case_id)
    spelt = as_spelt_in(ids, theirs, file.path).drop_duplicates()
    return ids.map(pd.Series(spelt.index, spelt).drop("", errors="ignore"))
