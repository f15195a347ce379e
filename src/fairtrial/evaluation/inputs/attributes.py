"""Attribute columns as groups: spellings, blanks, bins and intersections."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.settings import JudgeSettings, parts
from fairtrial.tables.bins import bin_codes, bin_names, middle_cut
from fairtrial.tables.groups import MAX_GROUPS, UNKNOWN, doubtful_groups, is_unknown
from fairtrial.tables.names import column_name
from fairtrial.tables.numbers import is_measurement, measurements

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
    if cuts is None and not is_measurement(source.frame[column]):
        return _grouped(source.names(column, limit, blanks=True))
    measured, remark = measurements(source.frame[column], source.name, cuts or ())
    notes = [remark]
    if cuts is None:
        known = measured.iloc[sample].dropna()
        cuts = (middle_cut((known if len(known) else measured.dropna()).to_numpy()),)
        notes.insert(0, f"no bins were stated, so it is cut near its median, {cuts[0]:g}")
    return Attribute([*bin_names(cuts), UNKNOWN], bin_codes(measured.to_numpy(), cuts).astype(np.int32), tuple(notes))


def _grouped(coded: Coded) -> Attribute:
    groups = [name for name in coded.names if not is_unknown(name)]
    place = np.array([groups.index(name) if name in groups else len(groups) for name in coded.names], np.int32)
    return Attribute([*groups, UNKNOWN], place[coded.codes], (doubtful_groups(groups),))


def _cross(first: Attribute, second: Attribute) -> Attribute:
    groups = [f"{a} x {b}" for a, b in product(first.groups[:-1], second.groups[:-1])]
    known = (first.codes < len(first.groups) - 1) & (second.codes < len(second.groups) - 1)
    codes = np.where(known, first.codes * (len(second.groups) - 1) + second.codes, len(groups))
    return Attribute([*groups, UNKNOWN], codes, first.notes + second.notes)
