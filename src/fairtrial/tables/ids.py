"""What a table's ids mean: which are one, which are unknown, and which a spreadsheet has ruined."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fairtrial.tables.errors import refuse
from fairtrial.tables.names import PERHAPS_MISSING, fold

UNKNOWN_IDS = {"", "unknown", "anonymous", "anonymized", "anonymised", *PERHAPS_MISSING} - {"u"}
ROUNDED = "holds ids that a spreadsheet has rounded, so patients would be merged. Export that column as text"


def is_rounded(cell: str) -> bool:
    """A spreadsheet writes a long number as 1.23E+15, and so gives many patients one id."""
    return bool(re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]\d+", cell))


def id_key(cell: str) -> str:
    """The form in which `007`, `7` and `7.0` are one id."""
    return re.sub(r"^0+(?=\d+$)", "", fold(cell))


def subjects_of(ids: Iterable[str]) -> dict[str, str]:
    """Each id's subject, in its first spelling, or "" if the id means unknown.

    Spellings that differ only in case are one patient: to split them could leak, to join them cannot.
    """
    first = dict.fromkeys(UNKNOWN_IDS, "")
    return {name: first.setdefault(fold(name), name) for name in ids}


def unique(table: pd.DataFrame, key: str, path: str | Path) -> pd.DataFrame:
    """`table` without repeated rows. One id with two different rows is an error."""
    table = table.drop_duplicates()
    refuse(table[key] == "", table[key], path, "is empty")
    refuse(table[key].duplicated(keep=False), table[key], path, "repeats with other values")
    return table
