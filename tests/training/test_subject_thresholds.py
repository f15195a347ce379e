"""A trial records how each threshold was set, so that the judge can set one for subjects."""

import pandas as pd
import pytest
from helpers import trial_of
from toys import ARMS, toy_study

from fairtrial.evaluation.inputs.predictions import load
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.training.settings import Train
from fairtrial.trials.executor import execute


@pytest.mark.parametrize("folds", [None, 2])
def test_each_arm_keeps_its_rule_for_subjects(cohort, tmp_path, folds):
    arms = {"tuned": {}, "screening": {"threshold": {"sensitivity": 1}}, "fixed": {"threshold": 0.3}}
    train = Train(seeds=[0], folds=folds, settings=ARMS["classifier"], arms=arms)
    execute(trial_of(toy_study("classifier", cohort), cohort, train), tmp_path / "runs", tmp_path / "models")
    table = pd.read_parquet(tmp_path / "runs/predictions.parquet")
    rules = table.groupby("arm").threshold_rule.first().fillna("").to_dict()
    assert rules == {"tuned": "tuned", "screening": "sensitivity:1", "fixed": ""}
    [condition] = load(table, JudgeSettings(per_subject="max")).conditions
    assert len(condition.test.labels) == table.query("split == 'test'").subject.nunique()
    for val in condition.val_by_fold.values() if folds else [condition.val]:
        assert val.runs["screening"]["0"].predictions[val.labels == 1].all()
    fixed = condition.test.runs["fixed"]["0"]
    assert (fixed.predictions == (fixed.scores[0] >= 0.3)).all()
