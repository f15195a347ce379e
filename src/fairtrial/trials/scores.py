"""Scores and cases as rows of the predictions table."""

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.training.data import Data
from fairtrial.training.result import Result
from fairtrial.training.targets import UNKNOWN, Target, target_of
from fairtrial.trials.operating_point import binary_calls


def class_names(classes: list[str]) -> np.ndarray:
    """Labels as the predictions table spells them. Two classes are 0 and 1, so that the positive one is plain."""
    return np.array(["0", "1"] if len(classes) == 2 else classes)


def score_columns(scores: np.ndarray, predictions: np.ndarray | None, classes: list[str]) -> dict[str, np.ndarray]:
    if len(classes) == 2:
        top, columns = (scores[:, 1] >= 0.5).astype(int), {"score": scores[:, 1]}
    else:
        top, columns = scores.argmax(1), by_name(scores, classes)
    return {"prediction": class_names(classes)[top if predictions is None else predictions], **columns}


def by_name(scores: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    return {f"score_{name}": scores[:, index] for index, name in enumerate(names)}


def score_matrix(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    """(rows, names), from the columns that `score_columns` or `by_name` wrote."""
    if f"score_{names[0]}" not in table:
        return np.stack([1 - table["score"], table["score"]], 1)
    return table[[f"score_{name}" for name in names]].to_numpy()


def prediction_rows(cohort: Cohort, data: Data, result: Result) -> pd.DataFrame:
    """A run's rows: those of its classes, and then those of each cut or finding."""
    target, labels = target_of(cohort.card), cohort.labels[data.scored]
    cases = cohort.cases.assign(split=data.cases["split"]).iloc[data.scored].reset_index(drop=True)
    cases, tables = cases[["case", "subject", "split", "label", *cohort.attributes]], []
    if target.EXCLUSIVE:
        scores = score_columns(result.scores, result.predictions, target.names)
        tables.append(cases.assign(label=class_names(target.names)[labels], **scores))
    if not any(target.binaries):
        return tables[0]
    tables = [table.assign(finding="") for table in tables] + _binary_rows(target, cases, labels, result)
    table = pd.concat(tables, ignore_index=True)
    return table[["finding", *table.columns.drop("finding")]]


def _binary_rows(target: Target, cases: pd.DataFrame, labels: np.ndarray, result: Result) -> list[pd.DataFrame]:
    """An unknown label has no row."""
    truths, scores, calls = (
        target.binary_labels(labels),
        target.binary_scores(result.scores),
        binary_calls(target, result),
    )
    tables = []
    for name, truth, score, call in zip(target.binaries, truths.T, scores.T, calls.T, strict=True):
        table = cases.assign(finding=name, label=truth.astype(str), prediction=call.astype(str), score=score)
        tables.append(table[truth != UNKNOWN])
    return tables
