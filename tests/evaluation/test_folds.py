"""Judging out-of-fold predictions."""

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate, judged, trial, verdict_row
from sklearn.metrics import average_precision_score, roc_auc_score

from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.statistics.thresholds import threshold_for_target, tuned_threshold


def folded(table, folds=4):
    """Other folds for each seed, and the same for every arm."""
    return table.assign(fold=table.case.astype(int) // (1 + table.seed) % folds)


def test_scores_are_ranked_within_a_fold():
    table = folded(trial({"new": 1.5}, seeds=1))
    parts = [own for _, own in table.groupby("fold")]
    pairs = [own.label.sum() * (1 - own.label).sum() for own in parts]
    auc = np.average([roc_auc_score(own.label, own.score) for own in parts], weights=pairs)
    auprc = average_precision_score(table.label, table.groupby("fold").score.rank())  # the folds are of one size
    shifted = table.assign(score=(table.score + table.fold) / 4)
    for one in (table, shifted):
        assert [estimate(judged(one), name).value for name in ("auc", "auprc")] == pytest.approx([auc, auprc])
    assert estimate(judged(shifted.drop(columns="fold")), "auc").value < auc - 0.2


def test_a_group_that_one_fold_lacks_keeps_its_auc():
    table = folded(trial({"new": 1.5}, seeds=1))
    table.loc[table.fold == 0, "sex"] = "male"
    assert estimate(judged(table), "auc", "sex", "female").value == pytest.approx(0.85, abs=0.04)


def test_the_interval_counts_runs_even_with_one_seed():
    table = folded(trial({"new": 1.7, "old": 1.5}, seeds=1), 5)
    steady = verdict_row(table, metric="auc")
    table.loc[(table.arm == "new") & (table.fold == 0), "score"] = 1 - table.score
    unsteady = verdict_row(table, metric="auc")
    assert (steady.runs, steady.verdict, steady.more, steady.warnings) == (5, "better", "subjects", "")
    assert (unsteady.verdict, unsteady.more) == ("inconclusive", "seeds")
    by_fold = table.groupby(["arm", "fold"]).apply(lambda own: roc_auc_score(own.label, own.score))
    assert unsteady.standard_error == pytest.approx((by_fold["new"] - by_fold["old"]).sem(), rel=0.1)


def test_thresholds_come_from_each_folds_own_validation_rows():
    test = folded(trial({"new": 1.5}, seeds=2)).assign(split="test")
    val = pd.concat(test[test.fold == (fold + 1) % 4].assign(fold=fold, split="val") for fold in range(4))
    table = pd.concat([test, val], ignore_index=True)
    table["score"] = (table.score + table.fold) / 4
    found = judged(table, {"posthoc": ["new"], "operating_point": {"sensitivity": 0.9}})
    assert "shared subjects" not in estimate(found, "auc", arm="new").warnings
    for arm, fit in (
        ("new+tuned", tuned_threshold),
        ("new+sensitivity", lambda *val: threshold_for_target(*val, "sensitivity", 0.9)),
    ):
        hits = []
        for _, own in table.groupby(["seed", "fold"]):
            held, tested = own[own.split == "val"], own[(own.split == "test") & (own.label == 1)]
            hits += list(tested.score >= fit(held.score.to_numpy(), held.label.to_numpy()))
        assert estimate(found, "sensitivity", arm=arm).value == pytest.approx(np.mean(hits))
    assert np.mean(hits) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(("metric", "expected"), [("sensitivity", 0.25), ("specificity", 0.55)])
def test_an_operating_point_meets_its_target_and_no_more(metric, expected):
    scores, labels = np.arange(1, 9) / 10, np.array([1, 0, 1, 0, 0, 1, 1, 0])
    assert threshold_for_target(scores, labels, metric, 0.75) == pytest.approx(expected)


def test_a_group_that_keeps_the_shared_threshold_is_named():
    table = trial({"new": 1.5}, seeds=1)
    table["split"] = np.where((table.case < "00300") & ((table.sex == "male") | (table.case < "00020")), "val", "test")
    warnings = estimate(judged(table, {"posthoc": ["new"]}), "sensitivity", arm="new+by_sex").warnings
    assert "'female' had under 10 positive validation subjects" in warnings and "'male'" not in warnings


def test_a_subject_in_two_folds_is_a_leak():
    table = folded(trial({"new": 1.5}, seeds=1))
    table.loc[table.case < "00004", "subject"] = "one"
    assert "shared subjects: 1 test" in estimate(judged(table), "auc").warnings


def test_audit_tells_folds_from_seeds():
    table = trial({"new": 1.5}, seeds=3).drop(columns="subject")
    out_of_fold = folded(table[table.seed == 0]).drop(columns="seed")
    named = audit(out_of_fold.rename(columns={"fold": "cv"}), columns={"fold": "cv"}, resamples=100)
    pd.testing.assert_frame_equal(named.estimates, (plain := audit(out_of_fold, resamples=100)).estimates)
    assert not [notice for notice in plain.notices if "--seed" in notice]
    with pytest.raises(UserError, match="name that column with --fold"):
        audit(out_of_fold, columns={"seed": "fold"})
    on_one_test_set = table.rename(columns={"seed": "fold"})
    with pytest.raises(UserError, match="pass --seed fold"):
        audit(on_one_test_set)
    assert audit(on_one_test_set, columns={"seed": "fold"}, resamples=100).estimates.seeds[0] == 3
    with pytest.raises(UserError, match="the same number of folds"):
        audit(pd.concat([out_of_fold, out_of_fold.assign(arm="b", fold=out_of_fold.fold % 2)]))
