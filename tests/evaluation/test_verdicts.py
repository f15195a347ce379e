"""The procedure, its verdicts and its guards."""

import json

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, row, trial, verdict_row
from scipy import stats

from fairtrial.config.errors import UserError
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.statistics.inference import Effect, holm
from fairtrial.evaluation.statistics.resampled import Resampled

AUC = {"claims": {"c": claim({"metric": "auc"})}}


def with_scores_of(table: pd.DataFrame, rows: pd.Series, source: pd.Series) -> pd.DataFrame:
    table = table.copy()
    table.loc[rows, "score"] = np.resize(table.score[source].to_numpy(), rows.sum())
    return table


def test_without_case_noise_the_procedure_is_the_paired_t_test():
    differences = np.array([0.01, 0.03, 0.02, -0.01, 0.04])
    effect, expected = Effect(Resampled(differences, np.zeros(100)), 50), stats.ttest_1samp(differences, 0)
    assert (effect.p, *effect.interval()) == pytest.approx((expected.pvalue, *expected.confidence_interval()))


def test_variances_add_and_the_noise_floor_widens_one_end():
    effect = Effect(Resampled(np.array([-0.2, -0.4]), np.array([-0.1, 0.1, np.nan]), bias=-0.05), 11)
    variance = 0.01 + 0.02 * 1.1
    t = ((0.01 * stats.t.ppf(0.975, 1) ** 2 + 0.022 * stats.t.ppf(0.975, 10) ** 2) / variance) ** 0.5  # Banerjee's
    low, high, df = -0.3 - t * variance**0.5, -0.3 + t * variance**0.5, effect.variance.df
    assert effect.interval() == pytest.approx((low, high + 0.05), rel=1e-4)
    assert effect.p == pytest.approx(2 * stats.t.sf(0.25 / variance**0.5, df))
    assert (effect.values.lost_draws, effect.variance.run_share) == pytest.approx((1, 0.01 / variance))


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(
    ("new", "comparison", "verdict"),
    [
        (2.0, {"metric": "auc"}, "better"),
        (1.0, {"metric": "auc"}, "worse"),
        (2.0, {"metric": "brier"}, "better"),
        (1.5, {"metric": "auc"}, "inconclusive"),
        (1.5, {"metric": "auc", "margin": 0.02}, "equivalent"),
        (1.5, {"metric": "auc", "margin": 0.001}, "inconclusive"),
        (1.5, {"metric": "tpr_gap", "margin": 0.5}, "equivalent"),
        (1.5, {"metric": "tpr_gap", "margin": 0.005}, "inconclusive"),
        (2.0, {"metric": "positive_rate"}, "undefined"),
    ],
)
def test_verdicts(new, comparison, verdict):
    assert verdict_row(trial({"new": new, "old": 1.5}), **comparison).verdict == verdict


@pytest.mark.parametrize("metric", ["eod", "dpd", "es_auc", "worst_auc"])
def test_raising_the_worse_group_is_a_win(metric):
    found = verdict_row(trial({"new": 2, "old": (0.5, 2)}), metric=metric)
    assert found.verdict == "better"
    assert "levelling down" not in found.warnings


def test_levelling_down_is_no_win():
    found = verdict_row(trial({"new": 0.7, "old": (0.7, 2.5)}), metric="tpr_gap")
    assert (found.high < 0, found.verdict) == (True, "inconclusive")
    assert "levelling down" in found.warnings


def test_a_gap_that_hardly_moved_is_not_said_to_be_levelled_down():
    found = verdict_row(trial({"new": (0.9, 1.55), "old": (1.0, 1.7)}), metric="positive_auc_gap")
    assert found.gain > 0 > found.gain_low and "levelling down" not in found.warnings


def test_a_gap_closed_at_a_cost_to_another_group_is_no_win():
    found = verdict_row(trial({"new": 1.5, "old": (0.5, 2.5)}), metric="tpr_gap")
    assert (found.p_holm < 0.05, found.verdict) == (True, "inconclusive")
    assert "balanced accuracy fell (male)" in found.warnings


def test_a_constant_predictor_is_flagged_and_wins_nothing():
    table = trial({"new": 0, "old": (0.5, 2.5)})
    table.loc[table.arm == "new", "score"] = 0.4
    gap = verdict_row(table, metric="dpd")
    assert (gap.arm_value, gap.p_holm < 0.05, gap.verdict) == (0, True, "inconclusive")
    assert "near-constant predictor: new" in gap.warnings
    assert "no better than the majority rate: new" in gap.warnings
    assert verdict_row(table, metric="auc").verdict == "worse"


def test_a_sound_comparison_has_no_warnings():
    assert verdict_row(trial({"new": 2, "old": 1.5}), metric="auc").warnings == ""


def test_the_noise_floor_is_the_gap_of_equal_groups():
    evaluation = judged(trial({"fair": 1.5, "unfair": (0.5, 2)}, seeds=1), {"resamples": 2000})
    fair, rate = estimate(evaluation, "tpr_gap", "sex", arm="fair"), estimate(evaluation, "tpr", arm="fair").value
    assert fair.noise_floor == pytest.approx((2 / np.pi * 2 * rate * (1 - rate) / 240) ** 0.5, rel=0.1)  # E|N(0, s)|
    assert "within the noise floor" in fair.note
    assert "within the noise floor" not in estimate(evaluation, "tpr_gap", "sex", arm="unfair").note


def test_a_contrast_is_better_towards_zero_and_not_past_it():
    contrast = {"metric": "tpr", "attribute": "sex", "group": "Female - male"}
    closed = verdict_row(trial({"new": 2, "old": (0.5, 2)}), **contrast)
    assert (closed.group, closed.difference > 0, closed.verdict) == ("female - male", True, "better")
    assert verdict_row(trial({"new": (0.5, 2), "old": 2}), **contrast).verdict == "worse"
    mirrored = verdict_row(trial({"new": (2, 0.5), "old": (0.5, 2)}), **contrast)
    assert (mirrored.low > 0, mirrored.p > 0.05, mirrored.verdict) == (True, True, "inconclusive")
    assert "reversed sign" in mirrored.warnings


def test_copies_of_an_image_add_no_evidence():
    table = trial({"new": 1.6, "old": 1.5}, cases=300)
    copies = pd.concat([table.assign(case=table.case + letter) for letter in "abcd"])
    once, repeated = verdict_row(table, metric="auc"), verdict_row(copies, metric="auc")
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=1e-6)


def test_it_says_whether_seeds_or_subjects_would_help():
    assert verdict_row(trial({"new": 1.7, "old": 1.5}, run_noise=0.01), metric="auc").more == "subjects"
    table = trial({"new": 1.5, "old": 1.5})
    table.loc[(table.arm == "new") & (table.seed == 0), "score"] = 1 - table.score
    assert verdict_row(table, metric="auc").more == "seeds"


@pytest.mark.parametrize("comparison", [{"metric": "eod"}, {"metric": "auc", "attribute": "sex"}])
def test_a_tiny_third_group_is_left_out_and_listed(comparison):
    table = trial({"new": (2.5, 2.5), "old": (0.5, 2)})
    table.loc[table.case < "00012", "sex"] = "other"
    found = judged(table, {"claims": {"c": claim(comparison)}}).claims.iloc[0]
    assert found.outcome == "holds" and "small groups left out: sex 'other'" in found.warnings


def test_a_small_second_group_gets_no_verdict():
    table = trial({"new": 2, "old": (0.5, 2)}).assign(sex="male")
    table.loc[table.case < "00012", "sex"] = "other"
    found = verdict_row(table, metric="eod")
    assert (found.outcome, found.settled_by) == ("open", "more subjects")
    assert (found.verdict, np.isnan(found.p), np.isnan(found.low)) == ("undefined", True, True)
    assert "too small to judge: sex 'other'" in found.warnings


def test_identical_arms_are_reported_and_left_out_of_holm():
    table = trial({"new": 1.7, "old": 1.5, "copy": 0})
    table = with_scores_of(table, table.arm == "copy", table.arm == "old")
    claims = {"a": claim({"metric": "auc"}), "b": claim({"arm": "copy", "metric": "auc", "margin": 0.1})}
    comparisons = judged(table, {"claims": claims}).comparisons
    real, same = row(comparisons, claim="a"), row(comparisons, claim="b")
    assert (same.verdict, same.difference, np.isnan(same.p_holm)) == ("undefined", 0, True)
    assert "identical predictions on every seed" in same.note
    assert real.p_holm == real.p


def test_seeds_on_which_arms_are_identical_count_as_no_difference():
    table = trial({"new": 2.5, "old": 1.5})
    table = with_scores_of(table, (table.arm == "new") & (table.seed > 0), (table.arm == "old") & (table.seed > 0))
    found = verdict_row(table, metric="auc")
    assert found.verdict == "inconclusive"
    assert "identical predictions on 4 of 5 seeds" in found.warnings


def test_identical_seeds_are_one_run_and_settle_a_claim_about_the_fitted_models():
    table = trial({"new": 2, "old": 1}, run_noise=0)
    found, single = (
        row(judged(one, AUC, pipeline=one is table).comparisons, claim="c") for one in (table, table[table.seed == 0])
    )
    assert (found.outcome, found.runs, found.about) == ("holds", 1, "these fitted models")
    assert (found.low, found.high) == pytest.approx((single.low, single.high))


def test_a_repeated_seed_adds_no_evidence():
    table = trial({"new": 1.6, "old": 1.5}, seeds=2)
    once, twice = (verdict_row(one, metric="auc") for one in (table, pd.concat([table, table.eval("seed = seed + 2")])))
    assert (twice.runs, twice.low, twice.high) == pytest.approx((2, once.low, once.high))
    assert twice.about == "the method, on this training set" and "2 of 4 seeds repeat" in twice.note


def test_single_runs_are_fixed_models():
    table = trial({"new": 2, "old": 1}, seeds=1)
    for pipeline, verdict in [(False, "better"), (True, "undefined")]:
        found = judged(table, AUC, pipeline=pipeline).claims.iloc[0]
        assert found.verdict == verdict
        assert "fixed models" in found.warnings


def test_a_labelled_arm_cannot_settle_a_claim():
    evaluation = judged(trial({"new": 2, "old": 1}), AUC, arm_notes={"new": "optimistic"})
    assert evaluation.claims.verdict.item() == "undefined"
    assert "optimistic" in estimate(evaluation, "auc", arm="new").note
    assert row(evaluation.comparisons, metric="auc", group="male").verdict == "better"


def test_mismatched_seeds_are_refused():
    table = trial({"new": 2, "old": 1}, cases=50)
    with pytest.raises(UserError, match=r"'new' has 0, 1, 2, 3 and 'old' has 0, 1, 2, 3, 4"):
        judged(table[(table.arm == "old") | (table.seed < 4)], AUC)


def test_shared_subjects_are_flagged():
    table = trial({"new": 2, "old": 1}, cases=200)
    table = pd.concat([table.assign(split="test"), table[table.case < "00003"].assign(split="val")])
    evaluation = judged(table, AUC, training_subjects=["00002", "00100", "elsewhere"])
    assert "shared subjects: 4 test subjects" in evaluation.claims.warnings.item()
    assert estimate(evaluation, "auc", arm="new").cases == 200


def test_a_claim_needs_every_attribute_and_condition():
    good = trial({"new": 2, "old": (0.5, 2)}).assign(condition="a", site=lambda table: table.case.astype(int) % 2)
    table = pd.concat([good, good.assign(condition="b", arm=good.arm.map({"new": "old", "old": "new"}))])
    claims = {
        "one": claim({"metric": "eod", "attribute": "sex", "condition": "a"}),
        "attributes": claim({"metric": "eod", "attribute": ["sex", "site"], "condition": "a"}),
        "conditions": claim({"metric": "eod", "attribute": "sex"}),
    }
    evaluation = judged(table, {"claims": claims})
    assert evaluation.claims.verdict.tolist() == ["better", "inconclusive", "worse"]
    claimed = evaluation.comparisons[evaluation.comparisons.claim != ""]
    weakest = claimed.loc[claimed.groupby("claim").p.idxmax()]
    assert weakest.p_holm.tolist() == pytest.approx(holm(weakest.p.to_numpy()).tolist())
    assert evaluation.comparisons.drop(claimed.index).p_holm.isna().all()


def test_a_condition_that_lacks_the_arm_leaves_the_claim_undefined():
    table = trial({"new": 2, "old": 1}, cases=200).assign(condition="a")
    found = judged(pd.concat([table, table[table.arm == "old"].assign(condition="b")]), AUC).claims.iloc[0]
    assert found.verdict == "undefined"
    assert "new was not run in this condition" in found.note


def test_files_survive_a_round_trip_and_ignore_the_order_of_rows(tmp_path):
    table = trial({"new": 2, "old": 1}, cases=200).replace({"sex": {"male": "=1+1", "female": "NA"}})
    evaluation = judged(table, AUC)
    evaluation.write(tmp_path / "a")
    judged(table.sample(frac=1, random_state=0).sort_values("arm"), AUC).write(tmp_path / "b")
    first, second = ({file.name: file.read_text() for file in (tmp_path / name).iterdir()} for name in "ab")
    assert first == second
    assert sorted(first) == ["claims.csv", "comparisons.csv", "estimates.csv", "metrics.json"]
    assert ",'=1+1," in first["estimates.csv"]
    assert json.loads(first["metrics.json"])["claims"]["c"]["verdict"] == "better"
    again = Evaluation.read(tmp_path / "a")
    for name in ("estimates", "comparisons", "claims"):
        pd.testing.assert_frame_equal(getattr(again, name), getattr(evaluation, name))
    (tmp_path / "a" / "metrics.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="its format is 99"):
        Evaluation.read(tmp_path / "a")
