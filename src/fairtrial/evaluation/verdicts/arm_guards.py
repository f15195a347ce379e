"""Signs that a single arm is broken, whatever it is compared with."""

from collections.abc import Iterator
from math import isnan

import numpy as np

from fairtrial.config.remarks import Remark, distinct, marked
from fairtrial.evaluation.inputs.predictions import ModelOutput, Split
from fairtrial.evaluation.statistics.auc import auc
from fairtrial.evaluation.statistics.estimates import MeasuredArm
from fairtrial.evaluation.statistics.inference import Effect
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.statistics.resampled import Resampled
from fairtrial.evaluation.warnings import Caution

# These concern an arm's threshold, on which no metric of its scores depends.
OF_CALLS = (Caution.NEAR_CONSTANT, Caution.BELOW_MAJORITY, Caution.SHARED_THRESHOLD)


def signs_of_trouble(arm: MeasuredArm, split: Split, finding: str, *, own_scores: bool) -> list[Remark]:
    if split.task == "values":
        return []
    found = [_near_constant(arm, split.labels, finding)]
    # A threshold that is tuned for a rare finding gives up accuracy, and may still be better than chance.
    if not arm.estimate(Key("balanced_accuracy", finding=finding)).low > 1 / len(np.unique(split.labels)):
        found.append(below_majority(arm, split.labels, finding))
    return list(distinct([*found, *(_doubtful_scores(arm, finding) if own_scores else ())]))


def at_chance(arm: MeasuredArm, finding: str, classes: int) -> bool:
    """Whether its fitted models, whatever other runs might give, are not shown to have learnt anything."""
    for metric, chance in (("auc", 0.5), ("balanced_accuracy", 1 / classes)):
        if (key := Key(metric, finding=finding)) in arm.measures:
            values, quantity = arm.values(key), arm.quantity(key)
            fitted = Effect(Resampled(np.array([values.value]), values.draws), quantity.sample_size)
            return not quantity.too_small and fitted.interval()[0] <= chance + 1e-9
    return False


def _near_constant(arm: MeasuredArm, labels: np.ndarray, finding: str) -> Remark | None:
    """Under 5% of predictions depart from the commonest; for a rare disease, under a quarter as many as labels."""
    limit, runs = min(0.05, (1 - _majority(labels)) / 4), arm.outputs[finding].values()
    if not (count := sum(1 - _majority(run.predictions) < limit for run in runs)):
        return None
    seeds = f" on {count} of {len(runs)} seeds" if len(runs) > 1 else ""
    detail = f"{marked('arm', arm.name)} gives almost every case one class{seeds}, which looks fair"
    return Remark.headed(Caution.NEAR_CONSTANT, detail)


def below_majority(arm: MeasuredArm, labels: np.ndarray, finding: str) -> Remark | None:
    majority, accuracy = _majority(labels), arm.estimate(Key("accuracy", finding=finding))
    if (accuracy.value if isnan(accuracy.low) else accuracy.low) > majority + 1e-9:
        return None
    doubt = f", but it may be as low as {accuracy.low:.3f}" if accuracy.value > majority + 1e-9 else ""
    rates = f"{accuracy.value:.3f} against {majority:.3f}"
    return Remark.headed(Caution.BELOW_MAJORITY, f"{marked('arm', arm.name)} has accuracy {rates}{doubt}")


def _doubtful_scores(arm: MeasuredArm, finding: str) -> Iterator[Remark]:
    """Those of the other class, say, or of whichever class was predicted."""
    run = next(iter(arm.outputs[finding].values()))
    if len(run.scores) and not _scores_agree(run):
        detail = f"in {marked('arm', arm.name)}, a score must be a class's probability, and no confidence"
        yield Remark.headed(Caution.DISAGREEING, detail)
    if (area := arm.estimate(Key("auc", finding=finding))).high < 0.5:
        detail = f"{marked('arm', arm.name)} has an AUC of {area.value:.3f}: are they the other class's?"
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
