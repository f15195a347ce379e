"""The curves that `dvc plots show` and `dvc plots diff` draw."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairtrial.evaluation.inputs.predictions import Split
from fairtrial.reporting.curves import drawn_groups, roc_curve
from fairtrial.reporting.figures import arm_colours
from fairtrial.reporting.frames import without_formulas
from fairtrial.reporting.trial import FinishedTrial


def write_plots(trial: FinishedTrial, folder: Path) -> None:
    roc, by_group = [], []
    for name in dict.fromkeys(condition.name for condition in trial.predictions.conditions):
        whole = trial.test_cases(name)
        tests = [whole] if whole else trial.splits(name)
        everyone = [(test, np.arange(len(test.labels))) for test in tests]
        groups: dict[tuple[str, str], list[tuple[Split, np.ndarray]]] = {}
        for test in tests:
            for attribute, drawn in drawn_groups(test).items():
                for group, cases in drawn.items():
                    groups.setdefault((attribute, group), []).append((test, cases))
        for arm in trial.headline_arms:
            roc += [(name, arm, *point) for point in _mean_roc(arm, everyone)]
            by_group += [(name, arm, *key, *point) for key, own in groups.items() for point in _mean_roc(arm, own)]

    tables = {
        "roc": pd.DataFrame(roc, columns=["condition", "arm", "fpr", "tpr"]),
        "roc_by_group": pd.DataFrame(by_group, columns=["condition", "arm", "attribute", "group", "fpr", "tpr"]),
        "learning": _learning(trial),
    }
    for name, table in tables.items():
        coloured = table.assign(colour=table["arm"].map(arm_colours(trial.arms)))
        without_formulas(coloured).to_csv(folder / f"{name}.csv", index=False, float_format="%.5g", lineterminator="\n")


def _mean_roc(arm: str, parts: list[tuple[Split, np.ndarray]]) -> np.ndarray:
    """[point, (fpr, tpr)], on these cases of each split. With findings, it is the mean over them."""
    curves = [roc_curve(test.runs[arm].values(), test.labels, cases) for test, cases in parts]
    drawn = [curve for curve in curves if len(curve[0])]
    return np.mean(drawn, axis=0).T if drawn else np.empty((0, 2))


def _learning(trial: FinishedTrial) -> pd.DataFrame:
    """Each arm's mean loss by epoch. A later phase of training goes on where the one before it ended."""
    history, points = trial.table("history"), []
    runs = {(run["condition"], run["arm"]): run for run in trial.runs if run["arm"] in trial.headline_arms}
    for (condition, arm), run in runs.items():
        description, done = trial.description(run), 0
        own = history[(history["condition"] == condition) & (history["arm"] == arm)]
        losses = own[own["name"].isin(description.losses)]
        for phase in description.phases:
            means = losses[losses["part"].str.startswith(phase)].groupby("epoch")["value"].mean()
            points += [(condition, arm, done + epoch, loss) for epoch, loss in means.items()]
            done += max(means.index, default=0)
    return pd.DataFrame(points, columns=["condition", "arm", "epoch", "loss"])
