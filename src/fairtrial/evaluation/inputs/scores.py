"""Scores as probabilities, whether the table has those, percentages or logits."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, logsumexp

from fairtrial.evaluation.inputs.columns import NamedTable
from fairtrial.evaluation.inputs.stated import Scale
from fairtrial.tables.names import MISSING, SPACE

ROUNDING = 1e-4  # by which a probability may lie outside 0-1
_SATURATED = 15  # the sigmoid of a larger logit is within 1e-6 of 1


class ScoreColumns:
    """Some columns of scores: one alone, or one for each class."""

    def __init__(self, source: NamedTable, columns: Sequence[str], scale: Scale, notices: list[str]) -> None:
        self.logits = scale == "logits"
        self.values = {column: source.numbers(column) for column in columns}
        for column, values in self.values.items():
            source.refuse(column, np.isnan(values), "has missing scores")
        if self.logits:
            if len(columns) == 1 and self.values[columns[0]].min() >= 0:
                notices.append("No logit is negative, so every probability is 0.5 or more. Are they really logits?")
            return
        whole = 100 if scale == "percent" else _whole_by_run(source, list(self.values.values()), notices)
        problem = "has scores outside 0-1 (pass --logits for logits, or --percent for percentages)"
        for column, values in self.values.items():
            outside = np.abs(values / whole - 0.5) > 0.5 + ROUNDING
            source.refuse(column, outside, "has scores outside 0-100" if scale == "percent" else problem)
            self.values[column] = (values / whole).clip(0, 1)

    def of_classes(self, columns: Collection[str]) -> np.ndarray:
        """The probability of these columns' classes together; with none, that of all the other classes."""
        own = [values for column, values in self.values.items() if column in columns]
        rest = [values for column, values in self.values.items() if column not in columns]
        if self.logits:
            zero = [np.zeros_like((own or rest)[0])]  # a lone logit is set against 0
            return sigmoid(logsumexp(own or zero, axis=0) - logsumexp(rest or zero, axis=0))
        return np.sum(own, axis=0) if own else 1 - np.sum(rest, axis=0)

    def of_finding(self, column: str) -> np.ndarray:
        """Findings do not exclude each other, so each logit has a sigmoid of its own."""
        return sigmoid(self.values[column]) if self.logits else self.values[column]

    def of_each(self) -> list[np.ndarray]:
        if not self.logits:
            return list(self.values.values())
        logs = log_softmax(list(self.values.values()), axis=0)
        is_top = np.arange(len(logs))[:, None] == logs.argmax(axis=0)
        lower = np.where(is_top, -np.inf, logs)
        # The top class's 1 - p may round to 0, so it is summed from the other classes.
        log_of_rest = np.where(is_top, logsumexp(lower, axis=0), np.log1p(-np.exp(lower)))
        return [sigmoid(odds) for odds in logs - log_of_rest]


def numbers_or_blanks(source: NamedTable, column: str) -> np.ndarray:
    """A column's numbers, with NaN for a blank or a word such as NA."""
    cells = source.frame[column]
    return NamedTable(cells.mask(is_missing(cells)).to_frame(), source.name).numbers(column)


def is_missing(cells: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(cells):
        return cells.isna().to_numpy()
    return cells.astype("string").fillna("").str.strip(SPACE).str.lower().isin(["", *MISSING - {"-"}]).to_numpy()


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Probabilities in exactly the logits' order. The plain sigmoid rounds every logit over 37 to 1, and ties them."""
    scores, edge = expit(logits), expit(-_SATURATED)
    for tail, start in ((logits < -_SATURATED, 0.0), (logits > _SATURATED, 1 - edge)):
        distinct, ranks = np.unique(logits[tail], return_inverse=True)
        scores[tail] = start + edge * (ranks + 1) / (len(distinct) + 1)
    return scores


def _whole_by_run(source: NamedTable, columns: list[np.ndarray], notices: list[str]) -> np.ndarray | int:
    """100 for the rows of a run whose scores can only be percentages, and 1 for the others.

    A few scores over 1 are mistakes, and scores that stay under 50 could be logits or ratings.
    """
    if max(values.max() for values in columns) <= 1 + ROUNDING:
        return 1
    runs = [source.text(role).codes for role in ("condition", "arm", "seed") if role in source]
    lowest, top, total = np.min(columns, axis=0), np.max(columns, axis=0), np.sum(columns, axis=0)
    rows = pd.DataFrame({"outside": (lowest < 0) | (top > 100), "high": total > 50, "over_one": top > 1})
    shares = rows.groupby(runs or np.zeros(len(rows))).transform("mean")
    percent = ((shares.outside == 0) & (shares.high > 0) & (shares.over_one > 0.25)).to_numpy()
    if percent.any():
        which = "The scores" if percent.all() else "Some runs' scores"
        notices.append(f"{which} lie between 0 and 100, and were read as percentages.")
    return np.where(percent, 100, 1)
