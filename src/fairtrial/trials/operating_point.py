"""An arm's threshold. It is set on a finished run's scores, so a change of it trains nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.evaluation.statistics import thresholds
from fairtrial.training.data import Data
from fairtrial.training.result import Result
from fairtrial.training.settings import Arm

FILES = (Path(__file__), Path(thresholds.__file__))
NEVER = 2.0  # a threshold that no score reaches, and that JSON can hold


def require_validation_cases(arm: Arm, data: Data) -> None:
    is_fitted = len(data.classes) == 2 and isinstance(arm.threshold_rule(), str | dict)
    if is_fitted and len(set(data.labels[data.val])) < 2:
        raise UserError("the threshold is set on validation cases, which lack a class: enlarge their share")


def with_threshold(result: Result, arm: Arm, data: Data) -> Result:
    if (rule := arm.threshold_rule()) is None or len(data.classes) > 2:
        return result
    require_validation_cases(arm, data)
    validation = result.scores[: len(data.val), 1], data.labels[data.val]
    if isinstance(rule, dict):
        [(metric, target)] = rule.items()
        threshold = min(thresholds.threshold_for_target(*validation, metric, target), NEVER)
    else:
        threshold = thresholds.tuned_threshold(*validation) if rule == "tuned" else rule
    log = result.log.without("threshold")  # a teammate's run comes with one
    log.mechanism(threshold=threshold)
    return at_threshold(replace(result, log=log, about=result.about | {"threshold": threshold}), threshold)


def at_threshold(result: Result, threshold: float | None) -> Result:
    if threshold is None:
        return result
    return replace(result, predictions=(result.scores[:, 1] >= threshold).astype(np.int64))
