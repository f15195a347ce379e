"""Attribute columns as groups: spellings, blanks, bins and intersections."""

import re
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.settings import JudgeSettings, parts
from fairtrial.tables.bins import bin_codes, bin_names, middle_cut
from fairtrial.tables.meaning import doubtful_groups, measurements
from fairtrial.tables.names import MAX_LEVELS, NUMERIC, column_name, fold

MAX_GROUPS = 200
UNKNOWN = "unknown"
_MAX_UNNAMED_GROUPS = 30  # a column that nobody named and that has more is taken for ids or free text


@dataclass(frozen=True)
class Attribute:
    """The group of each row. The last group is always `unknown`, which is counted but never compared."""

    groups: list[str]
    codes: np.ndarray
    notes: tuple[str, ...] = ()  # on how it was read; some may be blank

    def take(self, rows: np.ndarray) -> "Attribute":
        return replace(self, codes=self.codes[rows])


def attribute_name(text: str) -> str:
    return " x ".join(column_name(part) for part in parts(text))


def read_attributes(
    source: NamedTable, settings: JudgeSettings, spare: list[str], sample: np.ndarray
) -> tuple[dict[str, Attribute], dict[str, str]]:
    """The attributes, and why any `spare` column is none. `sample` holds the rows that set a default cut point."""
    named = {column_name(column) for column in settings.columns()}
    if missing := sorted(named - set(source.frame)):
        raise UserError(f"{source.name}: no attribute column '{missing[0]}' ({suggest(missing[0], spare)})")
    bins = {column_name(column): cuts for column, cuts in settings.bins.items()}
    wanted = [
        *(sorted(spare) if settings.attributes is None else ()),
        *map(attribute_name, settings.named_attributes()),
    ]
    columns, skipped = {}, {}
    for column in dict.fromkeys(part for name in wanted for part in parts(name)):
        try:
            limit = MAX_GROUPS if column in named else _MAX_UNNAMED_GROUPS
            columns[column] = _read_column(source, column, bins.get(column), sample, limit)
        except UserError as error:
            if column in named:
                raise
            skipped[column] = str(error).removeprefix(f"{source.name}: ")
    for column in [name for name, found in columns.items() if name not in named and len(found.groups) < 3]:
        del columns[column]
        skipped[column] = f"column '{column}' has fewer than two groups"
    attributes = {}
    for name in wanted:
        if set(parts(name)) <= set(columns):
            count = int(np.prod([len(columns[part].groups) - 1.0 for part in parts(name)]))
            if count > MAX_GROUPS:
                raise source.too_many(name, count, MAX_GROUPS)
            attributes[name] = reduce(_cross, (columns[part] for part in parts(name)))
    return attributes, skipped


def _read_column(
    source: NamedTable, column: str, cuts: tuple[float, ...] | None, sample: np.ndarray, limit: int
) -> Attribute:
    if cuts is not None:
        values, remark = measurements(source.frame[column], source.name, cuts)
        return replace(_binned(values.to_numpy(), cuts), notes=(remark,))
    distinct = source.frame[column].drop_duplicates()
    head = [name for name in NamedTable(distinct.head(1000).to_frame(), source.name).text(column).names if name]
    numeric = [name for name in head if re.fullmatch(NUMERIC, name)]
    if len(set(map(fold, numeric))) > MAX_LEVELS and len(numeric) > len(head) / 2:
        measured, remark = measurements(source.frame[column], source.name)
        values = measured.to_numpy()
        known = values[sample][~np.isnan(values[sample])]
        known = known if len(known) else values[~np.isnan(values)]
        cut = middle_cut(known)
        return replace(
            _binned(values, (cut,)),
            notes=(f"no bins were stated, so it is cut near its median, {cut:g}", remark),
        )
    return _grouped(source.names(column, limit, blanks=True))


def _binned(values: np.ndarray, cuts: tuple[float, ...]) -> Attribute:
    return Attribute([*bin_names(cuts), UNKNOWN], bin_codes(values, cuts).astype(np.int32))


def _grouped(coded: Coded) -> Attribute:
    groups = [name for name in coded.names if fold(name) not in ("", UNKNOWN)]
    place = np.array([groups.index(name) if name in groups else len(groups) for name in coded.names], np.int32)
    return Attribute([*groups, UNKNOWN], place[coded.codes], (doubtful_groups(groups),))


def _cross(first: Attribute, second: Attribute) -> Attribute:
    groups = [f"{a} x {b}" for a, b in product(first.groups[:-1], second.groups[:-1])]
    known = (first.codes < len(first.groups) - 1) & (second.codes < len(second.groups) - 1)
    codes = np.where(known, first.codes * (len(second.groups) - 1) + second.codes, len(groups))
    return Attribute([*groups, UNKNOWN], codes, first.notes + second.notes)
