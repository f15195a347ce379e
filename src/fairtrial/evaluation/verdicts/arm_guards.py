"""Signs that a single arm is broken, whatever it is compared with."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.statistics.auc import auc
from fairtrial.evaluation.statistics.estimates import MeasuredArm
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.warnings import Caution

CLEARLY = 0.1  # above chance, in balanced accuracy


def near_constant(arm: MeasuredArm, labels: np.ndarray) -> Remark | None:
    """Under 5% of predictions depart from the commonest; for a rare disease, under a quarter as many as labels."""
    limit = min(0.05, (1 - _majority(labels)) / 4)
    if not (count := sum(1 - _majority(run.predictions) < limit for run in arm.runs.values())):
        return None
    seeds = f" on {count} of {len(arm.runs)} seeds" if len(arm.runs) > 1 else ""
    detail = f"{arm.name} gives almost every case one class{seeds}, which looks fair"
    return Remark.headed(Caution.NEAR_CONSTANT, detail)


def below_majority(arm: MeasuredArm, labels: np.ndarray) -> Remark | None:
    majority, accuracy = _majority(labels), arm.estimate(Key("accuracy"))
    if (accuracy.value if isnan(accuracy.low) else accuracy.low) > majority + 1e-9:
        return None
    # A threshold that is tuned for a rare finding gives up accuracy, and may still be far better than chance.
    if arm.estimate(Key("balanced_accuracy")).low > 1 / len(np.unique(labels)) + CLEARLY:
        return None
    doubt = f", but it may be as low as {accuracy.low:.3f}" if accuracy.value > majority + 1e-9 else ""
    rates = f"{accuracy.value:.3f} against {majority:.3f}"
    return Remark.headed(Caution.BELOW_MAJORITY, f"{arm.name} has accuracy {rates}{doubt}")


def doubtful_scores(arm: MeasuredArm) -> Iterator[Remark]:
    """Those of the other class, say, or of whichever class was predicted."""
    run = next(iter(arm.runs.values()))
    if len(run.scores) and not _scores_agree(run):
        detail = f"in {arm.name}, a score must be a class's probability, and no confidence"
        yield Remark.headed(Caution.DISAGREEING, detail)
    if (area := arm.estimate(Key("auc"))).high < 0.5:
        detail = f"{arm.name} has an AUC of {area.value:.3f}: are they the other class's?"
        yield Remark.headed(Caution.REVERSED_SCORES, detail)


def _majority(classes: np.ndarray) -> float:
    return np.bincount(classes).max() / len(classes)


def _scores_agree(run: ModelOutput) -> bool:
    """With the run's own predictions."""
    if len(run.scores) > 1:
        return bool(np.mean(run.scores.argmax(axis=0) == run.predictions) >= 0.5)
    # Any threshold gives an AUC of 1, and each fold has its own.
    scores = np.column_stack([-run.scores[0], run.scores[0]])
    folds = np.zeros(len(scores)) if run.folds is None else run.folds
    areas = [auc(run.predictions[folds == fold], scores[folds == fold]) for fold in np.unique(folds)]
    return max((area for area in areas if not isnan(area)), default=1) >= 0.75
