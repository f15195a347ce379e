"""Who each row of a user's table is about: the best id at hand, as in a cohort."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.inputs.personal import looks_like_file
from fairtrial.tables.ids import ROUNDED, Unit, id_columns, is_rounded, pattern_in_paths, subjects_of, unit_of
from fairtrial.tables.names import column_name

_MAY_RECUR = "If patients recur, intervals are too narrow."


class Id(NamedTuple):
    origin: str  # as a notice names it
    unit: Unit
    values: Coded  # "" where it is unknown


class Subjects(NamedTuple):
    unit: Unit
    columns: list[str]  # all that hold ids
    notices: list[str]  # which quote no id


def with_subjects(
    table: NamedTable, roles: Mapping[str, str], groups: Collection[str], outputs: Collection[str]
) -> tuple[NamedTable, Subjects]:
    """The table with the best id as its `subject`.

    `roles` has the headers that the user named, `groups` the columns that they want results by, and `outputs` those
    of values, or of the findings' labels.
    """
    if "label" not in table and not outputs:
        return table, Subjects("image", [], [])  # which `load` refuses
    # A class's scores may be in a column named after it, such as `lesion`.
    classes = set(map(column_name, outputs or table.text("label").names))
    columns = id_columns(table.frame.drop(columns=[*classes, "subject"], errors="ignore"))
    if personal := {"case", "subject", *(name for name, unit in columns if unit == "patient")} & set(groups):
        raise UserError(
            f"{table.name}: column '{min(personal)}' holds ids, which no result may show, so it is no group"
        )
    columns = [(name, unit) for name, unit in columns if name not in groups]
    if "subject" in roles:
        ids = [Id("", unit_of(roles["subject"]), _values(table, "subject"))]
    else:
        ids = _ids_at_hand(table, columns, roles.get("case", "case"))
    ids = [one for one in ids if any(one.values.names)]
    unit: Unit = ids[0].unit if ids else "image"
    notices = [f"Each {unit} is known by {one.origin}, and counts once in intervals." for one in ids[:1] if one.origin]
    if unit == "image":
        notices.append(f"There is no patient id, so each case counts alone. {_MAY_RECUR}")
    elif unit != "patient":
        notices.append(f"No patient id was used. {_MAY_RECUR}")
    frame = table.frame.assign(subject=_combined(ids)) if ids else table.frame.drop(columns="subject", errors="ignore")
    return NamedTable(frame, table.name), Subjects(unit, [name for name, _ in columns], notices)


def _ids_at_hand(table: NamedTable, columns: list[tuple[str, Unit]], case: str) -> list[Id]:
    """The best first: a patient's, from a column or else from a path, and then a lesion's or a study's."""
    ids = [Id(f"the column '{name}'", unit, _values(table, name)) for name, unit in columns]
    patients = [one for one in ids if one.unit == "patient"]
    if "subject" in table and not _names_images(table):
        own = Id("", "patient", _values(table, "subject"))
        # It may hold lesions, of which a patient has several.
        outranked = bool(patients) and len(patients[0].values.names) < len(own.values.names)
        patients.insert(int(outranked), own)
    if not any(any(one.values.names) for one in patients):
        patients = _patients_in_cases(table, case)
    copies = [Id("", "image", _values(table, "subject"))] if "subject" in table and _names_images(table) else []
    return [*patients, *(one for one in ids if one.unit != "patient"), *copies]


def _names_images(table: NamedTable) -> bool:
    """A trial without ids gives each image its own file, or its copy's, as the subject."""
    return all(map(looks_like_file, table.text("subject").names))


def _patients_in_cases(table: NamedTable, case: str) -> list[Id]:
    """From the paths in `case` or another column of files, or from the cases themselves if they are patients."""
    for column in [name for name in table.frame if re.search("^case$|path|file|image|img", name)]:
        paths, header = table.text(column), case if column == "case" else column
        if pattern := pattern_in_paths(pd.Series(paths.names, dtype=object)):
            found = paths.rename({path: _part(pattern, path) for path in paths.names}.__getitem__, key=None)
            return [Id(f"a part of the paths in '{header}'", "patient", _spelled_once(found))]
    if "case" in table and (case, "patient") in id_columns(table.frame[["case"]].set_axis([case], axis=1)):
        return [Id(f"the column '{case}'", "patient", _values(table, "case"))]
    return []


def _part(pattern: str, path: str) -> str:
    return found[0] if (found := re.search(pattern, path)) else ""


def _values(table: NamedTable, column: str) -> Coded:
    frame = table.frame
    if "case" in frame and frame[column].hasnans:  # only some of several tables have the column
        shared = frame.groupby("case", sort=False)[column].transform("first").array
        table = NamedTable(frame.assign(**{column: frame[column].where(frame[column].notna(), shared)}), table.name)
    values = table.text(column)
    table.refuse(column, values.where(is_rounded), ROUNDED)
    return _spelled_once(values)


def _spelled_once(values: Coded) -> Coded:
    return values.rename(subjects_of(values.names).__getitem__, key=None)


def _combined(ids: list[Id]) -> pd.Categorical:
    """A row that lacks the best id has the next, so that at least the images of one lesion stay together."""
    codes, names = ids[0].values.codes, list(ids[0].values.names)
    unknown = ids[0].values.where(lambda name: not name)
    for place, (_, _, values) in enumerate(ids[1:] if unknown.any() else []):
        filled = unknown & values.where(bool)
        codes, unknown = np.where(filled, values.codes + len(names), codes), unknown & ~filled
        names += [f"{name} (id {place + 2})" for name in values.names]
    return pd.Categorical.from_codes(codes, pd.Index(names))
