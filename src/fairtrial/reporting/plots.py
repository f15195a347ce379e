"""The curves that `dvc plots show` and `dvc plots diff` draw."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.reporting.curves import drawn_groups, roc_curve
from fairtrial.reporting.figures import arm_colours
from fairtrial.reporting.frames import without_formulas
from fairtrial.reporting.trial import FinishedTrial


def write_plots(trial: FinishedTrial, folder: Path) -> None:
    roc, by_group = [], []
    for condition in trial.predictions.conditions:
        test, drawn = condition.test, drawn_groups(condition.test)
        for arm in trial.headline_arms:
            fpr, tpr = roc_curve(test.runs[arm].values(), test.labels, np.arange(len(test.labels)))
            roc += [(condition.name, arm, x, y) for x, y in zip(fpr, tpr, strict=True)]
            for attribute, groups in drawn.items():
                for group, cases in groups.items():
                    curve = zip(*roc_curve(test.runs[arm].values(), test.labels, cases), strict=True)
                    by_group += [(condition.name, arm, attribute, group, x, y) for x, y in curve]

    tables = {
        "roc": pd.DataFrame(roc, columns=["condition", "arm", "fpr", "tpr"]),
        "roc_by_group": pd.DataFrame(by_group, columns=["condition", "arm", "attribute", "group", "fpr", "tpr"]),
        "learning": _learning(trial),
    }
    for name, table in tables.items():
        coloured = table.assign(colour=table["arm"].map(arm_colours(trial.arms)))
        without_formulas(coloured).to_csv(folder / f"{name}.csv", index=False, float_format="%.5g", lineterminator="\n")


def _learning(trial: FinishedTrial) -> pd.DataFrame:
    """Each arm's mean loss by epoch. A later phase of training goes on where the one before it ended."""
    history, points = trial.table("history"), []
    runs = {(run["condition"], run["arm"]): run for run in trial.record["runs"] if run["arm"] in trial.headline_arms}
    for (condition, arm), run in runs.items():
        description, done = trial.description(run), 0
        own = history[(history["condition"] == condition) & (history["arm"] == arm)]
        losses = own[own["name"].isin(description.losses)]
        for phase in description.phases:
            means = losses[losses["part"].str.startswith(phase)].groupby("epoch")["value"].mean()
            points += [(condition, arm, done + epoch, loss) for epoch, loss in means.items()]
            done += max(means.index, default=0)
    return pd.DataFrame(points, columns=["condition", "arm", "epoch", "loss"])
