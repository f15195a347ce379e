"""What a user's cells mean: measurements, ids, groups and labels. `prepare` and `audit` share these rules."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.tables.names import PERHAPS_MISSING, UNKNOWN_NUMBERS, BlankRule, UncertainRule, fold
from fairtrial.tables.reading import bad_cells, numbers

OLDEST = 120
_AGE_COLUMN = r"(patient_?)?age(_?\(?(in_)?years?\)?|_approx)?|anchor_age"
_PER_YEAR = {"y": 1, "m": 12, "w": 365.25 / 7, "d": 365.25}
_AT_LEAST = r"(\d+)\s*\+|[>\u2265]=?\s*(\d+)"
_LIST_MARKS = r"\s*[|;]\s*"


def measurements(cells: pd.Series, path: str | Path, cuts: Sequence[float] = ()) -> tuple[pd.Series, str]:
    """A column that is to be cut into groups, as floats; and a remark if some ages are impossible, and so unknown.

    It understands DICOM's ages, such as `058Y`, and `90+`. Among numbers, a word such as NA can only mean unknown.
    """
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype("string").fillna("")
        distinct = text.unique()
        ends = {cell: float(found[1] or found[2]) for cell in distinct if (found := re.fullmatch(_AT_LEAST, cell))}
        if doubtful := [cell for cell, end in ends.items() if end + cell.startswith(">") < max(cuts, default=-np.inf)]:
            raise bad_cells(path, cells, text.isin(doubtful).to_numpy(), "could lie on either side of a cut point")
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
    if found := re.fullmatch(r"(\d{1,3})\s*([dwmy])", cell.lower()):
        return f"{int(found[1]) / _PER_YEAR[found[2]]:.6f}"
    return "" if fold(cell) in UNKNOWN_NUMBERS else cell


def is_ruined_id(cell: str) -> bool:
    """A spreadsheet writes a long number as 1.23E+15, and so gives many patients one id."""
    return bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]\d+", cell))


RUINED_IDS = "holds ids that a spreadsheet has rounded, so patients would be merged. Export that column as text"


def id_key(cell: str) -> str:
    """The form in which `007`, `7` and `7.0` are one id."""
    return re.sub(r"^0+(?=\d+$)", "", fold(cell))


def doubtful_groups(groups: Iterable[str]) -> str:
    names = ", ".join(f"'{name}'" for name in groups if fold(name) in PERHAPS_MISSING)
    return f"{names} counts as a group (leave the cells blank if it means unknown)" if names else ""


def findings(label: str) -> list[str]:
    """Of a cell such as `Edema|Mass`."""
    return re.split(_LIST_MARKS, label)


def is_multi_label(labels: Iterable[str]) -> bool:
    """Whether some cells list findings that others hold too."""
    lists = [[fold(name) for name in findings(label)] for label in set(labels)]
    names = [name for one in lists for name in one]
    return any(len(one) > 1 for one in lists) and len(set(names)) < len(names)


def one_finding(labels: pd.Series, finding: str) -> pd.Series | None:
    """Each list as `FINDING` or `not FINDING`. None if these are no lists, or none names the finding."""
    distinct = labels.unique()
    spellings = [name for label in distinct for name in findings(label) if fold(name) == fold(finding)]
    if not spellings or not is_multi_label(distinct):
        return None
    name = spellings[0]
    has = {label: fold(name) in map(fold, findings(label)) for label in distinct}
    return labels.map({label: label and (name if has[label] else f"not {name}") for label in distinct})


def settled_labels(labels: pd.Series, blank: BlankRule, uncertain: UncertainRule) -> tuple[pd.Series, list[str]]:
    """A column of 1, 0, -1 and blanks under the stated rules, with NaN for a row to leave out; and what was done."""
    folded, remarks = labels.map({label: fold(label) for label in labels.unique()}), []
    for rule, word, kind in ((blank, "", "blank"), (uncertain, "-1", "uncertain")):
        if rule not in ("error", "class") and (rows := folded == word).any():
            labels = labels.mask(rows, {"negative": "0", "positive": "1", "skip": np.nan}[rule])
            remarks.append(f"{rows.sum():,} {kind} labels {'were left out' if rule == 'skip' else f'count as {rule}'}.")
    return labels, remarks


def has_uncertain(classes: Iterable[str]) -> bool:
    return set(map(fold, classes)) == {"-1", "0", "1"}
