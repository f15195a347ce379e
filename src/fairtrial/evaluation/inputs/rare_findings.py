"""Findings with too few subjects to judge. They are listed and left out, so that they stop nothing."""

import numpy as np

from fairtrial.evaluation.inputs.splits import Condition, Split
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.tables.findings import finding_key

FEWEST = 10  # test subjects with the finding, and as many without


def without_rare(conditions: list[Condition], settings: JudgeSettings) -> tuple[list[Condition], list[str]]:
    """Of one condition's findings. A cut was asked for, and stays; so does a finding that a claim names."""
    if not all(one.finding for one in conditions):
        return conditions, []
    claimed = {finding_key(one.finding) for _, one in settings.claimed() if one.finding}
    folds = max(one.test.folds for one in conditions)
    rare = [one for one in conditions if finding_key(one.finding) not in claimed and _is_rare(one, folds, settings)]
    if len(rare) == len(conditions):  # the table is small, which the guards will say
        rare = [one for one in rare if not _fewest(one.test)]
    if not rare or len(rare) == len(conditions):
        return conditions, []
    names = [one.finding for one in rare]
    counts = ", ".join(f"{one.finding} ({_fewest(one.test):,} test subjects)" for one in rare)
    under = f" under {conditions[0].name}" if conditions[0].name else ""
    return [one for one in conditions if one.finding not in names], [
        f"Too rare to judge{under}, and left out: {counts}."
    ]


def _fewest(split: Split) -> int:
    return min(len(np.unique(split.subjects[split.labels == label])) for label in range(len(split.classes)))


def _is_rare(condition: Condition, folds: int, settings: JudgeSettings) -> bool:
    """Each fold needs both classes too, as do the val cases on which a post-hoc threshold is fitted."""
    test = condition.test
    for run in (run for runs in test.runs.values() for run in runs.values() if run.folds is not None):
        if len(np.unique(np.c_[run.folds, test.labels], axis=0)) < folds * len(test.classes):
            return True
    fitted_on = [condition.val, *condition.val_by_fold.values()] if settings.posthoc else []
    return _fewest(test) < FEWEST or any(val and not _fewest(val) for val in fitted_on)
