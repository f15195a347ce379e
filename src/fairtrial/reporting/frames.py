"""Numbers and DataFrames on a page, or in a file for a spreadsheet."""

from numbers import Integral, Real

import pandas as pd

from fairtrial.reporting.html import Html, fragment, grid
from fairtrial.tables.names import FORMULA

_LIVE = rf"^(?![-+][\d.,]*$){FORMULA}"  # a signed number is no formula


def number(value: object) -> str:
    """Three decimals, or two significant digits where those would show a small number as 0."""
    if pd.isna(value):
        return "\u2013"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral) or size >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2g}" if 1e-12 < size < 0.0005 else f"{value:z.3f}"


def table(frame: pd.DataFrame) -> Html:
    """A DataFrame, with its index if that is named or is not plain row numbers."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    numeric = [place for place, kind in enumerate(frame.dtypes) if pd.api.types.is_numeric_dtype(kind)]
    rows = ([cell if isinstance(cell, str) else number(cell) for cell in row] for row in frame.itertuples(index=False))
    return fragment(grid(header, rows, numeric))


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """With an apostrophe before each cell or header that a spreadsheet would run."""
    texts = [name for name in frame if pd.api.types.is_string_dtype(frame[name])]
    frame = frame.assign(**{name: frame[name].str.replace(_LIVE, r"'\1", regex=True) for name in texts})
    return frame.set_axis(frame.columns.str.replace(_LIVE, r"'\1", regex=True), axis=1)


def without_blank_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Such as `condition`, where a trial has none."""
    return frame.loc[:, (frame != "").any()]
