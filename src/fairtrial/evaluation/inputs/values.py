"""A number for each case, such as Dice, in place of a label and a score."""

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.labels import Outcomes
from fairtrial.evaluation.inputs.scores import numbers_or_blanks
from fairtrial.evaluation.inputs.targets import Target
from fairtrial.tables.names import column_name

_INFINITE = "[+-]?(inf|infinity|\u221e)"


def value_target(source: NamedTable, name: str) -> Target:
    """A blank or NaN is a case without that organ. An infinite distance is a case on which the model failed."""
    column = column_name(name)
    cells = source.frame[column]
    if pd.api.types.is_numeric_dtype(cells):
        failed = np.isinf(cells.to_numpy(float, na_value=np.nan))
    else:
        text = cells.astype("string").fillna("").str.strip().str.lower()
        failed = text.str.fullmatch(_INFINITE).to_numpy(bool)
    values = numbers_or_blanks(NamedTable(cells.mask(failed).to_frame(), source.name), column)
    if np.isnan(values).all():
        raise UserError(f"{source.name}: column '{column}' holds no number")
    zeros = np.zeros(len(source), np.int16)
    outcomes = Outcomes(["all"], zeros, zeros, [values], {column}, [])
    return Target(name, outcomes, "values", ~np.isnan(values) | failed, failed)
