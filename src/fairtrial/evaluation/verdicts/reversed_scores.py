"""Scores in a user's table that may be those of the other class. With them, the worse arm would win."""

import pandas as pd
from scipy.special import ndtri

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.predictions import Predictions
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.statistics.inference import ALPHA

FALSE_ALARMS = 1e-4  # how often a table of arms that merely guess may be refused
DOUBT = "its scores may be the other class's. If they are not, pass --worse-than-chance"


def doubt_reversed(estimates: pd.DataFrame, predictions: Predictions) -> dict[str, str]:
    """Refuse arms that are clearly worse than chance. Those that bad luck could explain get a note against verdicts."""
    test = predictions.conditions[0].test
    has_scores = all(len(run.scores) for runs in test.runs.values() for run in runs.values())
    if not has_scores and len(test.classes) > 2:
        return {}
    metric = "auc" if has_scores else "balanced_accuracy"
    arms = {arm for condition in predictions.conditions for arm in condition.test.runs}
    rows = estimates[(estimates.metric == metric) & (estimates.attribute == "") & estimates.arm.isin(arms)]
    widening = ndtri(FALSE_ALARMS / len(rows)) / ndtri(ALPHA / 2)
    for row in rows[rows.value + (rows.high - rows.value) * widening < 0.5].itertuples():
        where = f" under {row.condition}" if row.condition else ""
        raise UserError(
            f"the scores look reversed: the {METRICS[metric].name} of {row.arm}{where} is {row.value:.3f}, and chance "
            "gives 0.5. If they are another class's, name that with --positive CLASS, or with --class-score CLASS:COL "
            "to keep the positive class. If the model really is that bad, pass --worse-than-chance"
        )
    return dict.fromkeys(rows.arm[rows.high < 0.5], DOUBT)
