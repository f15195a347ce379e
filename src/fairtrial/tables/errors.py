"""Errors that name a table's file, its column and the first rows at fault."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError


class BadCells(UserError):
    """The message quotes cells, which may be a patient's. `problem` says the same without them, and suits a page."""

    problem = ""


def refuse(wrong: pd.Series | np.ndarray, cells: pd.Series, path: str | Path, problem: str, advice: str = "") -> None:
    """Raise an error that cites the `wrong` cells with their values, if there are any."""
    if not len(where := np.flatnonzero(wrong)):
        return
    shown = [
        f"{row}" if pd.isna(value) or value == "" else f"{row} ({_short(str(value))!r})"
        for row, value in cells.iloc[where[:5]].items()
    ]
    more = f" and {len(where) - 5:,} more" if len(where) > 5 else ""
    problem = f"column '{cells.name}' {problem}"
    rows = f"row{'s' if len(where) > 1 else ''} {', '.join(shown)}{more}"
    error = BadCells(f"{path}: {problem}: {rows}" + (f". {advice}" if advice else ""))
    error.problem = problem
    raise error


def _short(text: str) -> str:
    """Paths differ at their ends."""
    return text if len(text) <= 80 else f"{text[:30]}...{text[-47:]}"
