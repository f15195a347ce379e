"""Attribute columns as groups: spellings, blanks, bins and intersections."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.evaluation.inputs.columns import Coded, NamedTable
from fairtrial.evaluation.inputs.personal import is_personal, without_personal_values
from fairtrial.evaluation.inputs.stated import Stated
from fairtrial.evaluation.settings import JudgeSettings, parts
from fairtrial.tables.bins import bin_codes, bin_names, middle_cut
from fairtrial.tables.errors import BadCells
from fairtrial.tables.groups import MAX_GROUPS, UNKNOWN, doubtful_groups, is_unknown
from fairtrial.tables.names import column_name
from fairtrial.tables.numbers import kind_of_numbers, measurements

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


@dataclass(frozen=True)
class AttributeReader:
    source: NamedTable
    settings: JudgeSettings
    sample: np.ndarray  # the rows that set a default cut point
    subjects: Coded
    stated: Stated | None  # None for a trial's table, all of whose spare columns are its cohort's attributes

    def read(self, spare: list[str]) -> tuple[dict[str, Attribute], dict[str, str]]:
        """The attributes, and why any `spare` column is none. A page shows those reasons, so they quote no cell."""
        source, named = self.source, {column_name(column) for column in self.settings.columns()}
        named |= set(self.stated.codes if self.stated else ())
        if missing := sorted({*named, *map(column_name, self.settings.needed_columns())} - set(source.frame)):
            raise UserError(f"{source.name}: no attribute column '{missing[0]}' ({suggest(missing[0], spare)})")
        wanted = [
            *(sorted(spare) if self.settings.attributes is None else ()),
            *map(attribute_name, self.settings.named_attributes()),
        ]
        columns, skipped = {}, {}
        for column in dict.fromkeys(part for name in wanted for part in parts(name)):
            try:
                columns[column] = self._named(column) if column in named else self._unnamed(column)
            except UserError as error:
                if column in named:
                    raise
                reason = error.problem if isinstance(error, BadCells) else str(error)
                skipped[column] = reason.removeprefix(f"{source.name}: ")
        complete = [name for name in wanted if set(parts(name)) <= set(columns)]
        return {name: self._crossed(name, [columns[part] for part in parts(name)]) for name in complete}, skipped

    def strata(self) -> dict[str, Attribute]:
        """The columns that contrasts are adjusted for."""
        names = map(attribute_name, self.settings.adjusted_for())
        return {name: self._crossed(name, list(map(self._named, parts(name)))) for name in names}

    def _crossed(self, name: str, columns: list[Attribute]) -> Attribute:
        if (count := int(np.prod([len(column.groups) - 1.0 for column in columns]))) > MAX_GROUPS:
            raise self.source.too_many(name, count, MAX_GROUPS)
        return reduce(_cross, columns)

    def _named(self, column: str) -> Attribute:
        bins = {column_name(name): cuts for name, cuts in self.settings.bins.items()}
        kind = "groups" if self.stated and column in self.stated.codes else kind_of_numbers(self.source.frame[column])
        if column in bins or kind == "measurements":
            return self._cut(column, bins.get(column))
        if kind == "either" and self.stated:
            raise UserError(f"{self.source.name}: {_codes_or_measurements(column)}")
        return _grouped(self.source.names(column, MAX_GROUPS, blanks=True))

    def _unnamed(self, column: str) -> Attribute:
        if self.stated and is_personal(column):
            raise UserError(f"column '{column}' may hold names, ids, files or notes. If it holds groups, pass --group")
        kind = kind_of_numbers(self.source.frame[column])
        if kind == "either" and self.source.frame[column].nunique() > _MAX_UNNAMED_GROUPS:
            raise UserError(_codes_or_measurements(column))
        if kind == "measurements":
            found = self._cut(column, None)
        else:
            coded = self.source.names(column, _MAX_UNNAMED_GROUPS, blanks=True)
            notes = ["each number is a group, as no bins were stated" if kind == "either" else ""]
            if self.stated:
                coded, note = without_personal_values(column, coded, self.subjects, self.stated.knows_patients)
                notes.append(note)
            found = _grouped(coded, *notes)
        if len(found.groups) < 3:
            raise UserError(f"column '{column}' has fewer than two groups")
        return found

    def _cut(self, column: str, cuts: tuple[float, ...] | None) -> Attribute:
        measured, remark = measurements(self.source.frame[column], self.source.name, cuts or ())
        notes = [remark]
        if cuts is None:
            known = measured.iloc[self.sample].dropna()
            cuts = (middle_cut((known if len(known) else measured.dropna()).to_numpy()),)
            notes.insert(0, f"no bins were stated, so it is cut near its median, {cuts[0]:g}")
        codes = bin_codes(measured.to_numpy(), cuts).astype(np.int32)
        return Attribute([*bin_names(cuts), UNKNOWN], codes, tuple(notes))


def _codes_or_measurements(column: str) -> str:
    return (
        f"the numbers of column '{column}' could be codes or measurements. Pass --codes {column} for a group of "
        f"each, or --bins {column}:CUTS to cut them"
    )


def _grouped(coded: Coded, *notes: str) -> Attribute:
    groups = [name for name in coded.names if not is_unknown(name)]
    place = np.array([groups.index(name) if name in groups else len(groups) for name in coded.names], np.int32)
    return Attribute([*groups, UNKNOWN], place[coded.codes], (*notes, doubtful_groups(groups)))


def _cross(first: Attribute, second: Attribute) -> Attribute:
    groups = [f"{a} x {b}" for a, b in product(first.groups[:-1], second.groups[:-1])]
    known = (first.codes < len(first.groups) - 1) & (second.codes < len(second.groups) - 1)
    codes = np.where(known, first.codes * (len(second.groups) - 1) + second.codes, len(groups))
    return Attribute([*groups, UNKNOWN], codes, first.notes + second.notes)
