"""Columns of a predictions table as integer codes, whatever their type and spelling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.tables.errors import refuse
from fairtrial.tables.names import natural, usual_spellings
from fairtrial.tables.numbers import numbers


@dataclass(frozen=True)
class Coded:
    """A text column: row i reads `names[codes[i]]`."""

    codes: np.ndarray
    names: list[str]

    @classmethod
    def constant(cls, name: str, rows: int) -> "Coded":
        return cls(np.zeros(rows, np.int32), [name])

    def rename(self, new_name: Callable[[str], str], key: Callable | None = natural) -> "Coded":
        """The column with each name replaced. Names that become equal merge, and the result is sorted."""
        renamed = [new_name(name) for name in self.names]
        names = sorted(set(renamed), key=key)
        place = {name: index for index, name in enumerate(names)}
        return Coded(np.array([place[name] for name in renamed], np.int32)[self.codes], names)

    def folded(self) -> "Coded":
        """The column with each name in its most frequent spelling."""
        counts = np.bincount(self.codes, minlength=len(self.names))
        return self.rename(usual_spellings(dict(zip(self.names, counts, strict=True))).__getitem__)

    def cells(self) -> np.ndarray:
        return np.array(self.names, object)[self.codes]

    def where(self, test: Callable[[str], bool]) -> np.ndarray:
        """Which rows hold a name that passes the test."""
        return np.fromiter(map(test, self.names), bool, len(self.names))[self.codes]


@dataclass(frozen=True)
class NamedTable:
    """A table, with the name under which messages cite it."""

    frame: pd.DataFrame
    name: str

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def __len__(self) -> int:
        return len(self.frame)

    def text(self, column: str, limit: int | None = None) -> Coded:
        """A column as stripped text, sorted so that the order of the rows changes nothing."""
        try:
            codes, values = pd.factorize(self.frame[column], use_na_sentinel=False)
        except TypeError:
            raise UserError(f"{self.name}: column '{column}' must hold one text or number in each cell") from None
        if limit is not None and len(values) > 4 * limit:  # too many to be spellings of `limit` names
            raise self.too_many(column, len(values), limit)
        if pd.api.types.is_integer_dtype(values) and not values.hasnans:  # as ids often are: no two can merge
            names = np.array(list(map(str, values.tolist())))
            order = np.argsort(names, kind="stable")
            return Coded(np.argsort(order).astype(np.int32)[codes], names[order].tolist())
        return Coded(codes, [_text(value) for value in values.tolist()]).rename(str.strip, key=None)

    def names(self, column: str, limit: int, *, blanks: bool = False) -> Coded:
        """A column of at most `limit` names, such as classes or arms."""
        coded = self.text(column, limit).folded()
        if len(coded.names) > limit:
            raise self.too_many(column, len(coded.names), limit)
        if not blanks:
            self.refuse(column, coded.where(lambda name: not name), "is blank")
        return coded

    def rows_by(self, *columns: str) -> list[np.ndarray]:
        """The rows of each combination of values in those of the columns that it has."""
        keys = [self.text(name).folded().codes for name in columns if name in self] or [np.zeros(len(self))]
        return list(pd.Series(np.zeros(len(self))).groupby(keys).indices.values())

    def numbers(self, column: str) -> np.ndarray:
        return numbers(self.frame, column, self.name).to_numpy()

    def refuse(self, column: str, wrong: np.ndarray, problem: str, advice: str = "") -> None:
        """Raise an error that cites the first rows at fault, if there are any."""
        if wrong.any():
            refuse(wrong, self.frame[column], self.name, problem, advice)

    def too_many(self, column: str, count: int, limit: int) -> UserError:
        return UserError(f"{self.name}: column '{column}' has {count:,} different values; the limit is {limit:,}")


def _text(value: object) -> str:
    if isinstance(value, (str, int)):
        return str(value)
    if pd.isna(value):
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
