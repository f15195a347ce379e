"""What a table's numbers mean: decimal marks, percent signs and ages, and when a column is a measurement."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairtrial.tables.errors import refuse
from fairtrial.tables.names import PERHAPS_MISSING, SPACE, fold

MAX_CODES = 10  # a column with more different numbers is a measurement
OLDEST = 120
UNKNOWN_NUMBERS = {"", "unknown", *PERHAPS_MISSING} - {"-1", "-999"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_AGE_COLUMN = r"(patient_?)?age(_?\(?(in_)?years?\)?|_approx)?|anchor_age"
_AGE = r"(\d{1,3})\s*([dwmy])"
_PER_YEAR = {"y": 1, "m": 12, "w": 365.25 / 7, "d": 365.25}
_AT_LEAST = r"(\d+)\s*\+|[>\u2265]=?\s*(\d+)"
_MEASURED = rf"[+-]?(?!0\d)\d*[.,]?\d+(e[+-]?\d+)?\s*%?|{_AGE}|{_AT_LEAST}"  # with a leading zero it is a code


def numbers(table: pd.DataFrame, column: str, path: str | Path) -> "pd.Series[float]":
    """A column as floats, with NaN for a blank cell. Decimal commas and percent signs are understood."""
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float)
    text = pc.utf8_trim(pc.fill_null(pa.array(cells.astype("string[pyarrow]")), ""), SPACE)

    def matching(pattern: str) -> np.ndarray:
        return np.asarray(pc.match_substring_regex(text, pattern))

    percent = np.zeros(len(cells), bool)
    if not matching(f"{_NUMBER}|^$").all():
        percent = matching(r"\d\s*%$")
        text = pc.replace_substring_regex(pc.replace_substring(text, "\u2212", "-"), r"(\d)\s*%$", r"\1")
        # 1,234 is a decimal only if another cell proves the comma to be the decimal mark; 1.234 is then in doubt.
        grouped = matching(r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")
        comma = matching(",")
        doubtful = grouped & (~comma if (comma & ~grouped).any() else comma)
        refuse(doubtful, cells, path, "could be decimals or thousands; remove thousands separators")
        text = pc.replace_substring(text, ",", ".")
        refuse(~matching(f"{_NUMBER}|^$"), cells, path, "holds text that is not a number")
    values = np.asarray(pc.cast(pc.if_else(pc.equal(text, ""), "nan", text), pa.float64()))
    refuse(np.isinf(values), cells, path, "holds numbers that are too large")
    return pd.Series(np.where(percent, values / 100, values), index=table.index, name=column)


def is_measurement(cells: pd.Series) -> bool:
    """Whether a column holds numbers to be cut into groups, and not the groups' names or codes."""
    names = {fold(str(cell)) for cell in cells.drop_duplicates().dropna().head(1000)} - UNKNOWN_NUMBERS
    measured = sum(bool(re.fullmatch(_MEASURED, name)) for name in names)
    return cells.name != "site" and measured > max(MAX_CODES, len(names) / 2)


def measurements(cells: pd.Series, path: str | Path, cuts: Sequence[float] = ()) -> tuple[pd.Series, str]:
    """A column that is to be cut into groups, as floats; and a remark if some ages are impossible, and so unknown.

    It understands DICOM's ages, such as `058Y`, and `90+`. Among numbers, a word such as NA can only mean unknown.
    """
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype("string").fillna("")
        distinct = text.unique()
        ends = {cell: float(found[1] or found[2]) for cell in distinct if (found := re.fullmatch(_AT_LEAST, cell))}
        doubtful = [cell for cell, end in ends.items() if end + cell.startswith(">") < max(cuts, default=-np.inf)]
        refuse(text.isin(doubtful), cells, path, "could lie on either side of a cut point")
        plain = {cell: _plain(cell) for cell in distinct}
        plain |= {cell: f"{end + (cell[0] == '>' and '=' not in cell):g}" for cell, end in ends.items()}
        cells = text.map(plain).astype("string")
    values = numbers(cells.to_frame(), str(cells.name), path)
    impossible = (values < 0) | (values > OLDEST)
    # If many are, the unit is another.
    if not re.fullmatch(_AGE_COLUMN, str(cells.name)) or not 0 < impossible.sum() < values.notna().sum() / 4:
        return values, ""
    examples = ", ".join(f"{value:g}" for value in values[impossible].unique()[:3])
    return values.mask(impossible), f"{impossible.sum():,} impossible ages, such as {examples}, count as unknown"


def _plain(cell: str) -> str:
    if found := re.fullmatch(_AGE, cell.lower()):
        return f"{int(found[1]) / _PER_YEAR[found[2]]:.6f}"
    return "" if fold(cell) in UNKNOWN_NUMBERS else cell
