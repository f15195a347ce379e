"""Score subjects in place of their images, as with two eyes or two views."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.attributes import Attribute
from fairtrial.evaluation.inputs.splits import Condition, ModelOutput, Split
from fairtrial.evaluation.statistics.thresholds import threshold_for_target, tuned_threshold

RULE = "threshold_rule"  # a trial's column: `tuned` or, say, `sensitivity:0.9` where val cases set the threshold
REFITTED = "Thresholds that were set on validation images were set again on validation subjects, by the same rule."
KEPT = "A threshold that was set for images was applied to subjects unchanged."
Rules = dict[tuple[str, str, str], str]  # by condition, arm and seed


def by_subject(condition: Condition, how: str, rules: Rules) -> tuple[Condition, list[str]]:
    """The condition with one case for each subject, and sentences on what was done."""
    test, val = _merged(condition.test, how), condition.val and _merged(condition.val, how)
    by_fold = {key: _merged(split, how) for key, split in condition.val_by_fold.items()}
    which = "highest" if how == "max" else "mean"
    if test.task == "values":
        return replace(condition, test=test), [f"Each subject has the {which} of its cases' values."]
    notices = [f"Each subject is scored by the {which} of its images' scores, and has the highest of their labels."]
    if len(test.classes) > 2 and how == "mean":
        notices.append("A subject's predicted class is the one with the highest mean score.")
    for arm, runs in test.runs.items() if len(test.classes) == 2 else ():
        for seed, run in runs.items():
            images, rule = condition.test.runs[arm][seed], rules.get((condition.name, arm, seed), "")
            for fold in np.unique(run.folds).tolist() if run.folds is not None else [None]:
                own = val if fold is None else by_fold.get((seed, fold))
                fitted = own.runs.get(arm, {}).get(seed) if own else None
                if rule and own and fitted and len(run.scores) and len(np.unique(own.labels)) == 2:
                    threshold = _by_rule(rule, fitted.scores[0], own.labels)
                    notices.append(REFITTED)
                elif how == "max":  # its highest score passes a threshold if any does
                    notices.append("A subject is called positive if any of its images is.")
                    continue
                else:
                    threshold = _own_threshold(images, fold, arm)
                    notices.append(KEPT)
                scored = _of_fold(run, fold)
                run.predictions[scored] = run.scores[0, scored] >= threshold
                if fitted:
                    fitted.predictions[:] = fitted.scores[0] >= threshold
    return replace(condition, test=test, val=val, val_by_fold=by_fold), notices


def _by_rule(rule: str, scores: np.ndarray, labels: np.ndarray) -> float:
    metric, _, target = rule.partition(":")
    return threshold_for_target(scores, labels, metric, float(target)) if target else tuned_threshold(scores, labels)


def _of_fold(run: ModelOutput, fold: int | None) -> np.ndarray:
    return np.ones(len(run.predictions), bool) if run.folds is None else run.folds == fold


def _own_threshold(run: ModelOutput, fold: int | None, arm: str) -> float:
    """The one that gives the model's calls on its images."""
    scores, calls = run.scores[0, _of_fold(run, fold)], run.predictions[_of_fold(run, fold)] == 1
    below, above = scores[~calls].max(initial=-np.inf), scores[calls].min(initial=np.inf)
    if below >= above:
        raise UserError(
            f"no one threshold on the scores of '{arm}' gives its predictions, so a subject's mean score has no call. "
            "Score subjects by max, or leave out the predictions"
        )
    return 0.5 if below < 0.5 <= above else float((below + above) / 2)


def _merged(split: Split, how: str) -> Split:
    subjects, first = np.unique(split.subjects, return_index=True)

    def over_images(values: np.ndarray, statistic: str) -> np.ndarray:
        return pd.DataFrame(values.T).groupby(split.subjects).agg(statistic).to_numpy(copy=True).T

    def highest(values: np.ndarray) -> np.ndarray:
        return over_images(values, "max")[0]

    def differs(values: np.ndarray) -> np.ndarray:
        return highest(values) != over_images(values, "min")[0]

    def attribute(of_images: Attribute) -> Attribute:
        """An image whose group is unknown does not contradict the others."""
        unknown = len(of_images.groups) - 1
        known = np.where(of_images.codes == unknown, np.nan, of_images.codes)
        return replace(of_images, codes=np.where(differs(known), unknown, highest(known)).astype(np.int32))

    def output(run: ModelOutput) -> ModelOutput:
        if run.folds is not None and differs(run.folds).any():
            raise UserError("some subjects have images in several folds, so they cannot be scored as one")
        if how == "mean" and not len(run.scores):
            raise UserError("there are no scores to take a subject's mean of: score subjects by max")
        scores = over_images(run.scores, how) if len(run.scores) else run.scores[:, first]
        predictions = highest(run.predictions)
        if len(scores) > 1 and how == "mean":
            predictions = scores.argmax(axis=0).astype(np.int16)
        elif len(scores) > 1:  # the scores of the image that looks worst
            order = np.lexsort((np.arange(len(scores)) @ run.scores, run.predictions, split.subjects))
            scores = run.scores[:, order[np.searchsorted(split.subjects[order], subjects, side="right") - 1]]
        return ModelOutput(predictions, scores, None if run.folds is None else run.folds[first])

    if split.task == "classes" and len(split.classes) > 2 and (how == "max" or differs(split.labels).any()):
        raise UserError(
            "classes without an order have no highest, so a subject's images must share one label and be scored by "
            "their mean. If the classes are grades, say that they are ordinal"
        )
    return replace(
        split,
        labels=highest(split.labels),
        subjects=subjects,
        clusters=None if split.clusters is None else split.clusters[first],
        attributes={name: attribute(one) for name, one in split.attributes.items()},
        strata={name: attribute(one) for name, one in split.strata.items()},
        runs={arm: {seed: output(run) for seed, run in runs.items()} for arm, runs in split.runs.items()},
    )
