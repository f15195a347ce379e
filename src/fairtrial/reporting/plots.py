"""The curves that `dvc plots show` and `dvc plots diff` draw."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.reporting.curves import roc_curve
from fairtrial.reporting.html import arm_colours
from fairtrial.reporting.trial import Trial


def write_plots(trial: Trial, folder: Path) -> None:
    roc = []
    for condition in trial.predictions.conditions:
        test = condition.test
        for arm in trial.headline_arms:
            fpr, tpr = roc_curve(test.runs[arm].values(), test.labels, np.arange(len(test.labels)))
            roc += [(condition.name, arm, x, y) for x, y in zip(fpr, tpr, strict=True)]

    history = trial.table("history")
    losses = history[history["name"].isin(["loss", "contrastive"]) & history["arm"].isin(trial.headline_arms)]
    # Fine-tuning goes on where training ended.
    trained = losses["epoch"].where(losses["part"] == "train", 0).groupby([losses["condition"], losses["arm"]])
    losses = losses.assign(epoch=losses["epoch"] + trained.transform("max") * losses["part"].str.startswith("tune"))
    learning = losses[losses["part"] != "student"].groupby(["condition", "arm", "epoch"], sort=False)["value"].mean()

    tables = {
        "roc": pd.DataFrame(roc, columns=["condition", "arm", "fpr", "tpr"]),
        "learning": learning.rename("loss").reset_index(),
    }
    for name, table in tables.items():
        coloured = table.assign(colour=table["arm"].map(arm_colours(trial.arms)))
        coloured.to_csv(folder / f"{name}.csv", index=False, float_format="%.5g", lineterminator="\n")
