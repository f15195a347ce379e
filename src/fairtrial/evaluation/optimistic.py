"""What choosing the epoch on test data would report, as the official FairCLIP and Fair-MoE code does."""

import pandas as pd
from sklearn.metrics import roc_auc_score

SUFFIX = "+test_selected"
NOTE = "optimistic: its epoch was chosen on test data"


def with_test_selected(predictions: pd.DataFrame, epochs: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """Add an arm for each one that kept its scores per epoch. The notes label those arms and bar them from claims."""
    if epochs.empty:
        return predictions, {}
    run = ["condition", "arm", "seed"]
    scores = [column for column in epochs if column == "prediction" or column.startswith("score")]
    rows = predictions.drop(columns=scores).merge(epochs, on=[*run, "case"])
    chosen = []
    for _, own in rows.groupby(run, sort=False):
        areas = pd.Series({epoch: _auc(part) for epoch, part in own[own["split"] == "test"].groupby("epoch")})
        chosen.append(own[own["epoch"] == areas[::-1].idxmax()])  # a later epoch wins a tie
    added = pd.concat(chosen).assign(arm=lambda table: table["arm"] + SUFFIX)[predictions.columns]
    return pd.concat([predictions, added], ignore_index=True), dict.fromkeys(added["arm"], NOTE)


def _auc(rows: pd.DataFrame) -> float:
    labels = rows["label"].unique()
    if len(labels) < 2:
        return 0.0  # all epochs tie
    columns = {"1": "score"} if "score" in rows else {label: f"score_{label}" for label in labels}
    return sum(roc_auc_score(rows["label"] == label, rows[name]) for label, name in columns.items()) / len(columns)
