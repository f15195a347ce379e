"""An arm's thresholds. They are set on a finished run's scores, so a change of them trains nothing.

Two classes have one threshold, which is a number. Findings and cuts have one each, by their names.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.evaluation.statistics import thresholds
from fairtrial.training.data import Data
from fairtrial.training.result import Result
from fairtrial.training.settings import Arm
from fairtrial.training.targets import UNKNOWN, Target

FILES = (Path(__file__), Path(thresholds.__file__))
NEVER = 2.0  # a threshold that no score reaches, and that JSON can hold
USUAL = 0.5  # where none was fitted, as for simulated scores

Threshold = float | dict[str, float] | None


def require_validation_cases(arm: Arm, data: Data, target: Target) -> None:
    if not isinstance(arm.threshold_rule(), str | dict):
        return
    for name, labels in zip(target.binaries, target.binary_labels(data.labels[data.val]).T, strict=True):
        if not {0, 1} <= set(labels):
            threshold = f"the threshold of {name}" if name else "the threshold"
            raise UserError(f"{threshold} is set on validation cases, which lack a class: enlarge their share")


def with_threshold(result: Result, arm: Arm, data: Data, target: Target) -> Result:
    if (rule := arm.threshold_rule()) is None:
        return result  # the study has made its own calls
    require_validation_cases(arm, data, target)
    labels, scores = target.binary_labels(data.labels[data.val]), target.binary_scores(result.scores[: len(data.val)])
    # A teammate's run comes with thresholds, which may be those of other cuts.
    log, about = result.log.without("threshold"), {key: one for key, one in result.about.items() if key != "threshold"}
    found = {}
    for name, label, score in zip(target.binaries, labels.T, scores.T, strict=True):
        found[name] = _fitted(rule, score[label != UNKNOWN], label[label != UNKNOWN])
        log.mechanism(name, threshold=found[name])
    return at_threshold(replace(result, log=log, about=about), found.get("", found or None))


def _fitted(rule: Any, scores: np.ndarray, labels: np.ndarray) -> float:
    if isinstance(rule, dict):
        [(metric, level)] = rule.items()
        return min(thresholds.threshold_for_target(scores, labels, metric, level), NEVER)
    return thresholds.tuned_threshold(scores, labels) if rule == "tuned" else rule


def at_threshold(result: Result, threshold: Threshold) -> Result:
    if threshold is None:
        return result
    result = replace(result, about=result.about | {"threshold": threshold})
    if isinstance(threshold, dict):
        return result
    return replace(result, predictions=(result.scores[:, 1] >= threshold).astype(np.int64))


def binary_calls(target: Target, result: Result) -> np.ndarray:
    """(cases, findings or cuts): 1 where the score reaches its own threshold."""
    own = result.about.get("threshold") or {}
    limits = np.array([own.get(name, USUAL) for name in target.binaries])
    return (target.binary_scores(result.scores) >= limits).astype(np.int64)


def predicted(target: Target, result: Result) -> np.ndarray | None:
    """The predicted labels, or None where they are the classes of top score."""
    return result.predictions if target.EXCLUSIVE else binary_calls(target, result)
