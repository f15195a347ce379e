"""A run's cases and scores as rows of the predictions table."""

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.training.data import Data
from fairtrial.training.result import Result
from fairtrial.training.targets import UNKNOWN, Target, target_of
from fairtrial.trials.operating_point import binary_calls
from fairtrial.trials.scores import class_names, score_columns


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
