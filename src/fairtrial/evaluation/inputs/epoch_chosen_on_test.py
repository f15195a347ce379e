"""What choosing the epoch on test data would report, as some published code does."""

import numpy as np
import pandas as pd

from fairtrial.evaluation.statistics.auc import auc

SUFFIX = "+test_selected"
NOTE = "optimistic: its epoch was chosen on test data"


def with_test_selected(predictions: pd.DataFrame, epochs: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Add an arm for each one that kept its scores per epoch. The notes label those arms and bar them from claims."""
    if epochs.empty:
        return predictions, {}
    run = [column for column in ("condition", "arm", "seed", "fold") if column in epochs]
    scores = [column for column in epochs if column == "prediction" or column.startswith("score")]
    rows = predictions.drop(columns=scores, errors="ignore").merge(epochs, on=[*run, "case"])
    if "finding" in rows:
        rows = _with_scores_of_findings(rows, [column for column in scores if column.startswith("score_")])
    chosen = []
    for _, own in rows.groupby(run, sort=False):
        areas = pd.Series({epoch: _auc(part) for epoch, part in own[own["split"] == "test"].groupby("epoch")})
        chosen.append(own[own["epoch"] == areas[::-1].idxmax()])  # a later epoch wins a tie
    added = pd.concat(chosen).assign(arm=lambda table: table["arm"] + SUFFIX)[predictions.columns]
    return pd.concat([predictions, added], ignore_index=True), dict.fromkeys(added["arm"], NOTE)


def _with_scores_of_findings(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """An epoch has a score for each finding or grade. A cut's is the sum of its grades'."""
    for name in filter(None, rows["finding"].unique()):
        own = rows["finding"] == name
        summed = [f"score_{name}"] if f"score_{name}" in columns else columns[columns.index(f"score_{name[2:]}") :]
        rows.loc[own, "score"] = rows.loc[own, summed].sum(axis=1).clip(0, 1)
        rows.loc[own, "prediction"] = np.where(rows.loc[own, "score"] >= 0.5, "1", "0")
    return rows


def _auc(rows: pd.DataFrame) -> float:
    """Of the whole task, which is the mean over the findings where it has no rows of its own."""
    if "finding" in rows:
        whole = rows[rows["finding"] == ""].drop(columns=["finding", "score"])
        findings = (own.drop(columns="finding") for _, own in rows.groupby("finding"))
        return _auc(whole) if len(whole) else float(np.mean(list(map(_auc, findings))))
    if "score" in rows:
        classes, scores = ["0", "1"], np.stack([-rows["score"], rows["score"]], 1)  # only their order counts
    else:
        columns = [column for column in rows if column.startswith("score_")]
        classes, scores = [column.removeprefix("score_") for column in columns], rows[columns].to_numpy()
    area = auc(pd.Index(classes).get_indexer(rows["label"]), scores)
    return 0.0 if np.isnan(area) else area  # with one class, all epochs tie
