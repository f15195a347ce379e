import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, row, trial

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.predictions import load
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.verdicts.posthoc import baselines, threshold_for_share, tuned_threshold

SETTINGS = {"posthoc": ["old"], "compare": ["new:old"], "metrics": ["tpr"]}


@pytest.fixture(scope="module")
def table() -> pd.DataFrame:
    """`new` is `old` with a lower threshold, and nothing else."""
    old = trial({"old": (1, 2.2)}, cases=4000, seeds=2).assign(score=lambda table: table.score**4)
    both = pd.concat([old, old.assign(arm="new", score=old.score**0.2)], ignore_index=True)
    return both.assign(split=np.where(both.case < "02000", "val", "test"))


def test_thresholds_lie_between_scores():
    scores = np.array([0.1, 0.2, 0.3, 0.5, 0.9])
    assert tuned_threshold(scores, np.array([0, 0, 1, 1, 1])) == pytest.approx(0.25)
    assert [threshold_for_share(scores, share) for share in (1, 0.4, 0)] == pytest.approx([0.1, 0.4, np.inf])


def test_each_baseline_does_its_job(table):
    evaluation = judged(table, SETTINGS | {"claims": {"c": claim({"control": "old+at_new", "metric": "tpr"})}})

    def value(arm: str, *key: str) -> float:
        return estimate(evaluation, *key, arm=arm).value

    assert value("old+tuned", "balanced_accuracy") > value("old", "balanced_accuracy") + 0.03
    assert value("old+by_sex", "tpr_gap", "sex") < 0.08 < 0.25 < value("old+tuned", "tpr_gap", "sex")
    assert value("old+at_new", "tpr") == pytest.approx(value("new", "tpr"), abs=0.005)
    assert value("old+by_sex", "auc") == value("old", "auc")
    assert row(evaluation.comparisons, arm="new", control="old", attribute="").verdict == "better"
    assert evaluation.claims.verdict.item() != "better"


def test_test_labels_do_not_reach_the_thresholds(table):
    settings = JudgeSettings(**SETTINGS)
    flipped = table.assign(label=table.label.where(table.split == "val", 1 - table.label))
    first, second = (baselines(load(one, settings).conditions[0], settings) for one in (table, flipped))
    assert list(first.origins) == ["old+tuned", "old+by_sex", "old+at_new"]
    assert all(first.test.runs[arm]["1"].equals(second.test.runs[arm]["1"]) for arm in first.origins)


def test_validation_rows_are_required(table):
    with pytest.raises(UserError, match="fitted on rows whose split is val"):
        judged(table[table.split == "test"], SETTINGS)
    with pytest.raises(UserError, match="needs val rows of arm 'new', seed 0"):
        judged(table[(table.split == "test") | (table.arm == "old")], SETTINGS)
