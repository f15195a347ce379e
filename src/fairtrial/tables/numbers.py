"""What a table's numbers mean: decimal marks, percent signs and ages, and when a column is a measurement."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import MAX_GROUPS
from fairtrial.tables.names import PERHAPS_MISSING, SPACE, fold

MAX_CODES = 10  # a column with no more different numbers holds groups, whatever it is called
OLDEST = 120
UNKNOWN_NUMBERS = {"", "unknown", *PERHAPS_MISSING} - {"-1", "-999"}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_AGE_COLUMN = r"(patient_?)?age(_?\(?(in_)?years?\)?|_approx)?|anchor_age"
_NOT_IN_YEARS = {"gestational", "gestation", "postmenstrual", "days", "weeks", "months"}
_TIME_SPAN = r"(\d{1,5})\s*([dwmy])"
_PER_YEAR = {"y": 1, "m": 12, "w": 365.25 / 7, "d": 365.25}
_AT_LEAST = r"(\d+)\s*\+|[>\u2265]=?\s*(\d+)"
_MEASURED = rf"[+-]?(?!0\d)\d*[.,]?\d+(e[+-]?\d+)?\s*%?|{_TIME_SPAN}|{_AT_LEAST}"  # a leading zero makes a code
# Words in a header. `hospital_days` is a measurement, and `age_code` is none.
_CODE_ENDINGS = {"id", "code", "key", "group", "category", "type"}
_MEASURE_WORDS = {
    *("age", "bmi", "weight", "height", "size", "length", "width", "diameter", "thickness", "area", "volume"),
    *("distance", "dose", "count", "rate", "pressure", "score", "income", "duration", "time", "year", "years"),
    *("months", "weeks", "days", "hours", "minutes", "mm", "cm", "kg", "ml", "percent"),
}
_CODE_WORD = (
    r"(site|hospital|hosp|clinic|cent(er|re)|institution|facility|practice|ward|department|lab|source|scanner|device"
    r"|machine|camera|station|vendor|manufacturer|reader|rater|operator|batch|protocol|region|country|state|county"
    r"|district|zip|post|race|ethnicity|language|icd)(id|code|no|nr|num|number)?"
)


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
    """Whether a column holds numbers to be cut into groups, and not the groups' names or codes.

    Where that cannot be told, they are codes unless there are too many for groups: a cut can hide a gap.
    """
    kind = kind_of_numbers(cells)
    return kind == "measurements" or (kind == "either" and cells.nunique() > MAX_GROUPS)


def kind_of_numbers(cells: pd.Series) -> Literal["groups", "measurements", "either"]:
    """Whole numbers look the same whether they count something or name it, so there the header decides."""
    names = {fold(str(cell)) for cell in cells.drop_duplicates().dropna().head(1000)} - UNKNOWN_NUMBERS
    measured = [name for name in names if re.fullmatch(_MEASURED, name)]
    words = header_words(cells.name)
    if len(measured) <= max(MAX_CODES, len(names) / 2) or _CODE_ENDINGS.intersection(words[-1:]):
        return "groups"
    if _MEASURE_WORDS.intersection(words) or _is_age(cells.name):
        return "measurements"
    if any(re.fullmatch(_CODE_WORD, word) for word in words):
        return "groups"
    return "either" if all(re.fullmatch(r"-?\d+", name) for name in measured) else "measurements"


def header_words(header: object) -> list[str]:
    return re.findall(r"[^\W\d_]+", str(header).lower())


def measurements(cells: pd.Series, path: str | Path, cuts: Sequence[float] = ()) -> tuple[pd.Series, str]:
    """A column that is to be cut into groups, as floats; and a remark if some ages are impossible, and so unknown.

    It understands `90+`, and units of time as in DICOM's `058Y`. Among numbers, a word such as NA means unknown.
    """
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype("string").fillna("")
        distinct = text.unique()
        ends = {cell: float(found[1] or found[2]) for cell in distinct if (found := re.fullmatch(_AT_LEAST, cell))}
        doubtful = [cell for cell, end in ends.items() if end + cell.startswith(">") < max(cuts, default=-np.inf)]
        refuse(text.isin(doubtful), cells, path, "could lie on either side of a cut point")
        plain = {cell: "" if fold(cell) in UNKNOWN_NUMBERS else cell for cell in distinct}
        plain |= _without_units(text, path)
        plain |= {cell: f"{end + (cell[0] == '>' and '=' not in cell):g}" for cell, end in ends.items()}
        cells = text.map(plain).astype("string")
    values = numbers(cells.to_frame(), str(cells.name), path)
    impossible = (values < 0) | (values > OLDEST)
    # If many are, the unit is another.
    if not re.fullmatch(_AGE_COLUMN, str(cells.name)) or not 0 < impossible.sum() < values.notna().sum() / 4:
        return values, ""
    examples = ", ".join(f"{value:g}" for value in values[impossible].unique()[:3])
    return values.mask(impossible), f"{impossible.sum():,} impossible ages, such as {examples}, count as unknown"


def _is_age(header: object) -> bool:
    """Whether it names ages in years."""
    words = set(header_words(header))
    return bool(words & {"age", "patientage", "ageyears"}) and not words & _NOT_IN_YEARS


def _without_units(text: pd.Series, path: str | Path) -> dict[str, str]:
    """Cells such as `30d` as numbers. Ages are in years, and any other column keeps its own unit."""
    spans = {cell: found for cell in text.unique() if (found := re.fullmatch(_TIME_SPAN, cell.lower()))}
    units = {cell: found[2] for cell, found in spans.items()}
    from_dicom = "y" in units.values() and all(re.fullmatch(r"\d{3}[DWMY]", cell) for cell in spans)
    if from_dicom or _is_age(text.name):
        return {cell: f"{int(found[1]) / _PER_YEAR[found[2]]:.6f}" for cell, found in spans.items()}
    first = next(iter(units.values()), "")
    others = [cell for cell, unit in units.items() if unit != first]
    refuse(text.isin(others), text, path, f"mixes the unit {first} with others; write all in one")
    return {cell: found[1] for cell, found in spans.items()}
