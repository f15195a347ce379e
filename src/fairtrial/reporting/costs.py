"""Each arm's result beside what it cost."""

import pandas as pd

from fairtrial.reporting.html import Html, table
from fairtrial.reporting.trial import FinishedTrial

# The cost table's name -> (its heading, how a run's parts add up, its unit).
COSTS = {
    "seconds": ("training, s", "sum", 1),
    "feature_seconds": ("features, s", "sum", 1),
    "upload_bytes": ("upload, MB", "max", 1e6),
}


def beside(trial: FinishedTrial, *metrics: str) -> Html:
    rows = trial.evaluation.estimates
    rows = rows[(rows["attribute"] == "") & rows["metric"].isin(metrics)]
    wide = rows.pivot_table(index=["condition", "arm"], columns="metric", values="value", sort=False)
    wide, costs = wide.rename(columns=lambda name: name.replace("_", " ")), trial.table("cost")
    run = [name for name in ("condition", "arm", "seed", "fold") if name in costs]
    for name, (heading, total, unit) in COSTS.items():
        if len(own := costs[costs["name"] == name]):
            wide[heading] = own.groupby(run)["value"].agg(total).groupby(["condition", "arm"]).mean() / unit
    shown: pd.DataFrame = wide.reset_index()
    return table(shown.loc[:, (shown != "").any()])
