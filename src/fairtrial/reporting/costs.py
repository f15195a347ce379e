"""Each arm's result beside what it cost."""

from fairtrial.evaluation.metrics import METRICS
from fairtrial.reporting.frames import table, without_blank_columns
from fairtrial.reporting.html import Html
from fairtrial.reporting.trial import FinishedTrial

# The cost table's name -> (its heading, how a run's parts add up, its unit).
COSTS = {
    "seconds": ("training, s", "sum", 1),
    "feature_seconds": ("features, s", "sum", 1),
    "upload_bytes": ("upload, MB", "max", 1e6),
}


def beside(trial: FinishedTrial, *metrics: str) -> Html:
    rows = trial.estimate_table
    rows = rows[(rows["attribute"] == "") & rows["metric"].isin(metrics)]
    wide = rows.pivot_table(index=["condition", "arm"], columns="metric", values="value", sort=False)
    wide, costs = wide.rename(columns=lambda metric: METRICS[metric].name), trial.table("cost")
    run = [name for name in ("condition", "arm", "seed", "fold") if name in costs]
    for name, (heading, total, unit) in COSTS.items():
        if len(own := costs[costs["name"] == name]):
            wide[heading] = own.groupby(run)["value"].agg(total).groupby(["condition", "arm"]).mean() / unit
    return table(without_blank_columns(wide.reset_index()))
