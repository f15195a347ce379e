"""Columns that the params add to a cohort: groups from numbers, and what users supply in tables of their own."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import SPLITS
from fairtrial.cohorts.folder import Folder, without_suffix
from fairtrial.cohorts.readers.paths import normal
from fairtrial.cohorts.settings import Column, ReaderSettings, SplitFiles
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Exclusion, Remarks
from fairtrial.tables.bins import bin_codes, bin_names
from fairtrial.tables.errors import refuse
from fairtrial.tables.ids import ROUNDED, id_key, is_rounded, unique
from fairtrial.tables.names import bin_in_words, column_name
from fairtrial.tables.numbers import numbers
from fairtrial.tables.reading import read_table

DEFAULT_CUT = 41.0  # degrees between skin types 2 and 3


def notes(cases: pd.DataFrame, settings: ReaderSettings, folder: Folder, remarks: Remarks) -> pd.Series:
    if settings.notes:
        cases = cases.assign(note=_supplied(cases, settings.notes, folder, numeric=False).fillna(""))
    if "note" not in cases:
        return pd.Series("", cases.index)
    if empty := int((cases["note"] == "").sum()):
        remarks.append(f"{empty:,} of {len(cases):,} cases have an empty note.")
    return cases["note"]


def with_bins(cases: pd.DataFrame, settings: ReaderSettings) -> pd.DataFrame:
    cases = cases.copy()
    for name, cuts in settings.bins.items():
        cuts = sorted(set(cuts))
        groups = np.array([*map(bin_in_words, bin_names(cuts)), ""])
        cases[name] = groups[bin_codes(cases[name].to_numpy(float), cuts)]
    return cases


def with_groups(cases: pd.DataFrame, settings: ReaderSettings, folder: Folder, remarks: Remarks) -> pd.DataFrame:
    """Replace binned numbers by their groups, and add the tone groups. An unknown value is the empty text."""
    cases = with_bins(cases, settings)
    if tone := settings.tone:
        if tone.supplied:
            cases["ita_supplied"] = _supplied(cases, tone.supplied, folder, numeric=True)
        for name, estimator in tone.columns().items():
            angles = cases[f"ita_{estimator}"]
            cut = DEFAULT_CUT if tone.degrees is None else tone.degrees
            if tone.quantile:
                cut = angles[cases["split"] == "train"].quantile(tone.quantile)
            cases[name] = np.select([angles <= cut, angles > cut], ["darker", "lighter"], "")
            remarks.append(f"{name} is apparent tone by the {estimator} estimator: darker is ITA up to {cut:.1f}°.")
    return cases


def with_listed_split(cases: pd.DataFrame, files: SplitFiles, folder: Folder, remarks: Remarks) -> pd.DataFrame:
    listed: dict[str, str] = {}
    own = cases["case"].map(case_id)
    for split in SPLITS:
        path, key = folder.require(getattr(files, split)), column_name(files.key)
        ids = as_spelt_in(own, read_table(path, [key])[key], path)
        ids = ids[ids != ""]
        refuse(ids.isin(listed), ids, path, "lists cases of an earlier split")
        listed |= dict.fromkeys(ids, split)
    cases = cases.assign(split=own.map(listed))
    unlisted, unknown = cases["split"].isna(), len(listed.keys() - set(own))
    text = (
        f"The split is supplied: {unlisted.sum():,} cases are in no split file and were left out, "
        f"and {unknown:,} listed ids match no case."
    )
    remarks.append(Exclusion.of(unlisted.sum(), "in no split file", text))
    return cases[~unlisted]


def _supplied(cases: pd.DataFrame, column: Column, folder: Folder, *, numeric: bool) -> pd.Series:
    path, key, name = folder.require(column.file), column_name(column.key), column_name(column.column)
    table, own = read_table(path, [key, name]), cases["case"].map(case_id)
    table = unique(table[[key, name]].assign(**{key: as_spelt_in(own, table[key], path)}), key, path)
    if not own.isin(table[key]).any():
        raise UserError(f"{path}: column {key} names no case; case ids look like {cases['case'].iloc[0]}")
    values = numbers(table, name, path) if numeric else table[name]
    return own.map(values.set_axis(table[key]))


def as_spelt_in(own: pd.Series, cells: pd.Series, path: Path) -> pd.Series:
    """Another table's case ids in the cohort's `own` spelling. `7` is `007`, unless the cohort has both."""
    ids, known = cells.map(case_id), own.drop_duplicates()
    refuse(cells.map(is_rounded).astype(bool) & ~ids.isin(known), cells, path, ROUNDED)
    keys = known.map(id_key)
    spelling = known.set_axis(keys)[~keys.duplicated(keep=False).to_numpy()].to_dict()
    return ids.map(lambda name: spelling.get(id_key(name), name))


def case_id(name: str) -> str:
    return without_suffix(normal(name)).removesuffix(".npz")
