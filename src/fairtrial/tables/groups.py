"""What a table's groups mean. Those that are cut from a number are in `bins`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fairtrial.tables.errors import refuse
from fairtrial.tables.names import PERHAPS_MISSING, fold

MAX_GROUPS = 200
UNKNOWN = "unknown"
SEXES = {"female": "female", "f": "female", "male": "male", "m": "male", "unknown": "", "": ""}


def is_unknown(group: str) -> bool:
    return fold(group) in ("", UNKNOWN)


def doubtful_groups(groups: Iterable[str]) -> str:
    """A remark on those that may mean unknown too, or "" if there are none."""
    names = ", ".join(f"'{name}'" for name in groups if fold(name) in PERHAPS_MISSING)
    return f"{names} counts as a group (leave the cells blank if it means unknown)" if names else ""


def coded(table: pd.DataFrame, column: str, meanings: dict[str, str], path: Path) -> pd.Series:
    """A column of codes or words translated by `meanings`, whatever their case. `1.0` is the code `1`."""
    values = table[column].str.lower().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    known = ", ".join(word for word in meanings if word)
    refuse(~values.isin(meanings), table[column], path, f"is not one of {known}")
    return values.map(meanings)
