"""Scores in a user's table that may be those of the other class. With them, the worse arm would win."""

import pandas as pd
from scipy.special import ndtri

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.predictions import Predictions, Split
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.statistics.inference import ALPHA

FALSE_ALARMS = 1e-4  # how often a table of arms that merely guess may be refused
DOUBT = "its scores may be the other class's. If they are not, pass --worse-than-chance"


def doubt_reversed(estimates: pd.DataFrame, predictions: Predictions) -> dict[str, str]:
    """Refuse arms that are clearly worse than chance. Those that bad luck could explain get a note against verdicts."""
    arms = {arm for condition in predictions.conditions for arm in condition.test.runs}
    telling = {(one.title, one.finding, _telling_metric(one.test)) for one in predictions.conditions}
    rows = estimates[(estimates.attribute == "") & estimates.arm.isin(arms)]
    rows = rows[[key in telling for key in zip(rows.condition, rows.finding, rows.metric, strict=True)]]
    if rows.empty:
        return {}
    rows = rows.assign(chance=(rows.metric != "qwk") * 0.5)

    def under_chance(false_alarms: float) -> pd.DataFrame:
        widening = ndtri(false_alarms) / ndtri(ALPHA / 2)
        return rows[rows.value + (rows.high - rows.value) * widening < rows.chance]

    for row in under_chance(FALSE_ALARMS / len(rows)).itertuples():
        where = (f" for {row.finding}" if row.finding else "") + (f" under {row.condition}" if row.condition else "")
        advice = "If they are another class's, name that with --positive CLASS, or with --class-score CLASS:COL to keep"
        advice += " the positive class"
        if row.finding or row.metric == "qwk":
            advice = "A higher score must mean a likelier finding, or a higher grade"
        raise UserError(
            f"the scores look reversed: the {METRICS[str(row.metric)].name} of {row.arm}{where} is {row.value:.3f}, "
            f"and chance gives {row.chance:g}. {advice}. If the model really is that bad, pass --worse-than-chance"
        )
    return dict.fromkeys(under_chance(ALPHA / 2 / rows.finding.nunique()).arm, DOUBT)


def _telling_metric(test: Split) -> str | None:
    if test.task == "values":
        return None
    if all(len(run.scores) for runs in test.runs.values() for run in runs.values()):
        return "auc"
    if test.task == "grades":
        return "qwk"
    return "balanced_accuracy" if len(test.classes) == 2 else None
