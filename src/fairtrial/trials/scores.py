"""Scores and cases as columns of the predictions table."""

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.training.data import Data


def class_names(classes: list[str]) -> np.ndarray:
    """Labels as the predictions table spells them. Two classes are 0 and 1, so that the positive one is plain."""
    return np.array(["0", "1"] if len(classes) == 2 else classes)


def score_columns(scores: np.ndarray, predictions: np.ndarray | None, classes: list[str]) -> dict[str, np.ndarray]:
    if len(classes) == 2:
        top, columns = (scores[:, 1] >= 0.5).astype(int), {"score": scores[:, 1]}
    else:
        top, columns = scores.argmax(1), {f"score_{name}": scores[:, index] for index, name in enumerate(classes)}
    return {"prediction": class_names(classes)[top if predictions is None else predictions], **columns}


def score_matrix(table: pd.DataFrame, classes: list[str]) -> np.ndarray:
    """(rows, classes), from the columns that `score_columns` wrote."""
    if len(classes) == 2:
        return np.stack([1 - table["score"], table["score"]], 1)
    return table[[f"score_{name}" for name in classes]].to_numpy()


def scored_cases(cohort: Cohort, data: Data) -> pd.DataFrame:
    """The columns of the predictions table that all runs on `data` share."""
    cases = cohort.cases.assign(split=data.cases["split"]).iloc[data.scored].reset_index(drop=True)
    cases = cases.assign(label=class_names(cohort.classes)[cases["label"]])
    return cases[["case", "subject", "split", "label", *cohort.attributes]]
