"""Errors that name a table's file, its column and the first rows at fault."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError


def refuse(wrong: pd.Series | np.ndarray, cells: pd.Series, path: str | Path, problem: str) -> None:
    """Raise an error that cites the `wrong` cells with their values, if there are any."""
    if not len(where := np.flatnonzero(wrong)):
        return
    shown = [
        f"{row}" if pd.isna(value) or value == "" else f"{row} ({_short(str(value))!r})"
        for row, value in cells.iloc[where[:5]].items()
    ]
    more = f" and {len(where) - 5:,} more" if len(where) > 5 else ""
    raise UserError(
        f"{path}: column '{cells.name}' {problem}: row{'s' if len(where) > 1 else ''} {', '.join(shown)}{more}"
    )


def _short(text: str) -> str:
    """Paths differ at their ends."""
    return text if len(text) <= 80 else f"{text[:30]}...{text[-47:]}"
