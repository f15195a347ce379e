"""Classes and scores as columns of the predictions table."""

import numpy as np
import pandas as pd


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
