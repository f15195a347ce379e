"""A number for each case, such as Dice, in place of a label and a score."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.labels import Outcomes
from fairtrial.evaluation.inputs.questions import Question
from fairtrial.evaluation.inputs.scores import numbers_or_blanks
from fairtrial.tables.names import column_name
from fairtrial.tables.numbers import header_words

_INFINITE = "[+-]?(inf|infinity|\u221e)"
_LOWER = r"hd|hausdorff|ass?d|msd|mae|r?mse|mape|err(ors?)?|dist(ance)?|loss"
_HIGHER = r"dice|dsc|iou|jaccard|nsd|normali[sz]ed|ssim|psnr"


def is_lower_better(values: Sequence[str], files: Sequence[str], stated: bool | None, notices: list[str]) -> bool:
    """As stated, or else as the headers or the files' names show: judged as a Dice, a distance reverses a verdict."""
    shown = {name: _direction(name) for name in values}
    if len(set(shown.values()) - {None}) > 1:
        raise UserError(
            "some --value columns are better when lower, and others when higher, so their mean says nothing. "
            "Audit them apart"
        )
    of_files = set(map(_direction, files))
    if stated is not None:
        return stated
    if set(shown.values()) == {"lower"} or (set(shown.values()) == {None} and of_files == {"lower"}):
        notices.append("The values are named as a distance or an error is, so lower counts as better.")
        return True
    if "lower" in shown.values():
        raise UserError("only some --value columns look like errors: pass --lower-is-better or --higher-is-better")
    return False


def _direction(name: str) -> str | None:
    words = header_words(name)
    is_higher = any(re.fullmatch(_HIGHER, word) for word in words) and not {"loss", "error"} & set(words)
    return "higher" if is_higher else "lower" if any(re.fullmatch(_LOWER, word) for word in words) else None


def require_one_scale(source: NamedTable, question: Question) -> None:
    """A Dice of 85 in one run would beat one of 0.9 in another."""
    values = question.outcomes.scores[0]
    runs = [own for rows in source.rows_by("arm", "seed") if len(own := values[rows][~np.isnan(values[rows])])]
    if any(own.max() <= 1 for own in runs) and any(np.median(own) > 10 and own.max() <= 100 for own in runs):
        raise UserError(
            f"{source.name}: column '{column_name(question.finding)}' lies between 0 and 1 in some runs, and looks "
            "like percentages in others. Write all on one scale"
        )


def value_question(source: NamedTable, name: str) -> Question:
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
    return Question(name, outcomes, "values", ~np.isnan(values) | failed, failed)
