"""Read and check the table of scores that a script wrote."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.tables.errors import refuse
from fairtrial.tables.names import column_name
from fairtrial.tables.numbers import numbers
from fairtrial.tables.reading import read_table
from fairtrial.training.targets import Target

ROUNDING = 1e-4  # by which a probability may lie outside 0-1
SLACK = 0.02  # by which rounded probabilities may miss a sum of 1


def read_scores(path: Path, cases: pd.DataFrame, target: Target) -> np.ndarray:
    """(cases, classes), in the order of `cases`. Those of training cases are not asked for, and are NaN."""
    if not path.exists():
        raise UserError("the script wrote no table to the path that --scores gave it")
    table = read_table(path, ["case"])
    rows = pd.Index(cases["case"]).get_indexer(table["case"].str.lower())
    refuse(rows < 0, table["case"], path, "has cases that the script was not handed")
    is_asked_for = (cases["split"] != "train").to_numpy()
    table, rows = table[is_asked_for[rows]], rows[is_asked_for[rows]]
    refuse(pd.Index(rows).duplicated(), table["case"], path, "repeats cases")
    if len(missing := cases.iloc[np.setdiff1d(np.flatnonzero(is_asked_for), rows)]):
        counts = " and ".join(f"{count:,} {split}" for split, count in missing["split"].value_counts().items())
        raise UserError(
            f"{path}: has no row for {counts} cases, such as {missing['case'].iloc[0]}. "
            "Score every case whose split is val or test"
        )
    scores = np.full((len(cases), len(target.names)), np.nan)
    scores[rows] = (
        _of_classes(table, len(target.names), path) if target.EXCLUSIVE else _of_findings(table, target, path)
    )
    return scores


def _probabilities(table: pd.DataFrame, columns: list[str], path: Path) -> np.ndarray:
    values = np.column_stack([numbers(table, column, path) for column in columns])
    for column, own in zip(columns, values.T, strict=True):
        refuse(np.isnan(own), table[column], path, "has missing scores")
        outside = np.abs(own - 0.5) > 0.5 + ROUNDING
        refuse(outside, table[column], path, "has values outside 0-1", "Write probabilities, and not logits")
    return values


def _of_findings(table: pd.DataFrame, target: Target, path: Path) -> np.ndarray:
    columns = {name: column_name(f"score_{name}") for name in target.names}
    if absent := [name for name, column in columns.items() if column not in table]:
        raise UserError(f"{path}: has no column 'score_{absent[0]}'. Write one such column for each finding")
    return _probabilities(table, list(columns.values()), path).clip(0, 1)


def _of_classes(table: pd.DataFrame, classes: int, path: Path) -> np.ndarray:
    values = _probabilities(table, _score_columns(table, classes, path), path)
    if values.shape[1] > 1:
        uneven = np.abs(values.sum(1) - 1) > SLACK
        refuse(uneven, table["case"], path, "has cases whose scores do not add up to 1", "Apply a softmax")
    values = values.clip(0, 1)
    return np.column_stack([1 - values[:, -1], values[:, -1]]) if classes == 2 else values


def _score_columns(table: pd.DataFrame, classes: int, path: Path) -> list[str]:
    wanted = [f"score_{label}" for label in range(classes)]
    found = [column for column in table if re.fullmatch(r"score_\d+", column)]
    if classes == 2 and not found and "score" in table:
        return ["score"]
    advice = f"Write a column for each label, from score_0 to {wanted[-1]}"
    advice += ", or only `score`, the probability of label 1" if classes == 2 else ""
    if absent := [column for column in wanted if column not in found]:
        raise UserError(f"{path}: has no column '{absent[0]}'. {advice}")
    if further := [column for column in found if column not in wanted]:
        raise UserError(f"{path}: column '{further[0]}' is of no class. {advice}")
    return wanted
