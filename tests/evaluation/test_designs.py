"""What a verdict allows for beyond subjects and runs: sites, strata, earlier looks, findings and many arms."""

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, row, trial, verdict_row
from scipy.special import expit
from scipy.stats import ttest_1samp

from fairtrial.config.errors import UserError
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.statistics.inference import Effect
from fairtrial.evaluation.statistics.resampled import Resampled


def test_simpsons_paradox_is_found_raw_and_not_after_adjusting():
    rng, cases = np.random.default_rng(0), 6000
    label, female = rng.integers(2, size=cases), rng.random(cases) < 0.5
    early = rng.random(cases) < np.where(female, 0.8, 0.2)
    called = np.where(rng.random(cases) < np.where(early, 0.6, 0.9), label, 1 - label)
    table = pd.DataFrame({"case": range(cases), "label": label, "prediction": called})
    table = table.assign(sex=np.where(female, "F", "M"), stage=np.where(early, "early", "late"))
    found = audit(table, groups=["sex"], contrasts={"sex": ["F", "M"]}, adjust=["stage"], resamples=500)
    raw = estimate(found, "sensitivity", "sex", "F - M")
    adjusted = estimate(found, "sensitivity", "sex", "F - M, adjusted for stage")
    assert raw.high < -0.1 and adjusted.low < 0 < adjusted.high
    positives = table.query("label == 1")
    rates = positives.groupby(["stage", "sex"]).prediction.mean().unstack()
    assert adjusted.value == pytest.approx((rates.F - rates.M) @ positives.stage.value_counts(normalize=True))


def test_a_claim_about_new_sites_rests_on_the_sites_and_not_on_their_patients():
    rng, site = np.random.default_rng(0), np.arange(8000) % 8
    label, noise = rng.integers(2, size=len(site)), rng.normal(size=len(site))
    shift = np.array([0.9, 0.7, 0.6, 0.2, 0, -0.2, -0.4, -0.6])[site]
    cohort = pd.DataFrame({"case": range(len(site)), "label": label, "site": [f"s{one}" for one in site]})
    old = 1.3 * (label - 0.5) + noise
    table = pd.concat([cohort.assign(arm="new", score=expit(old + shift)), cohort.assign(arm="old", score=expit(old))])
    these, new = (
        row(audit(table, compare=["new:old"], metrics=["sensitivity"], cluster=one).comparisons.query("claim != ''"))
        for one in (None, "site")
    )
    assert (these.verdict, new.verdict) == ("better", "inconclusive")
    assert these.about.endswith("at these sites") and new.about.endswith("at new sites")
    by_site = (table.score >= 0.5).groupby([table.label, table.arm, table.site]).mean()[1]
    ends = ttest_1samp(by_site["new"] - by_site["old"], 0).confidence_interval()
    assert (new.low, new.high) == pytest.approx(ends, abs=0.015)


def test_each_earlier_look_makes_the_level_stricter():
    table, settings = trial({"new": 1.57, "old": 1.5}, cases=400), {"claims": {"c": claim({"metric": "auc"})}}
    rows = [row(judged(table, settings, looks={"c": looks}).comparisons, claim="c") for looks in (0, 1, 2, 6)]
    assert [one.level for one in rows[:3]] == pytest.approx([0.05, 0.05 / 4, 0.05 / 12])
    assert rows[0].gain_low > rows[1].gain_low > rows[2].gain_low
    assert (rows[0].outcome, rows[-1].outcome) == ("holds", "open")


def test_a_trial_whose_control_is_at_chance_is_void():
    found = verdict_row(trial({"new": 1.5, "old": 0}), metric="auc", margin=0.02)
    assert (found.verdict, found.outcome) == ("better", "open") and "the trial is void" in found.reason


def test_other_claims_do_not_change_an_outcome():
    table, first = trial({"new": 1.56, "old": 1.5}, cases=400), {"c": claim({"metric": "auc"})}
    others = {metric: claim({"metric": metric}) for metric in ("specificity", "fpr", "eod", "dpd", "fpr_gap")}
    alone, among = (row(judged(table, {"claims": one}).comparisons, claim="c") for one in (first, first | others))
    assert (alone.outcome, alone.p) == (among.outcome, among.p) and among.p_holm > alone.p_holm == alone.p


def test_copies_of_a_finding_do_not_narrow_the_interval_of_the_mean():
    table = trial({"new": 1.5}, seeds=1)
    copies = pd.concat(table.assign(finding=name) for name in "ABC")
    one, mean = estimate(judged(table), "auc"), estimate(judged(copies), "auc")
    assert (mean.value, mean.low, mean.high) == pytest.approx((one.value, one.low, one.high), abs=1e-4)


def test_ranks_part_only_the_arms_that_differ():
    found = judged(trial({"a": 2, "b": 2, "c": 1.2, "d": 0.6}))
    ranks = {arm: estimate(found, "auc", arm=arm) for arm in "abcd"}
    assert [(one.rank_low, one.rank_high) for one in ranks.values()] == [(1, 2), (1, 2), (3, 3), (4, 4)]
    assert [ranks[arm]["rank"] for arm in "cd"] == [3, 4]


def test_a_difference_in_npv_is_as_sharp_as_its_many_calls_allow():
    rng, cases = np.random.default_rng(0), 5000
    label, noise = (rng.random(cases) < 0.02) * 1, rng.normal(size=cases)
    table = pd.concat(
        pd.DataFrame({"case": range(cases), "label": label, "arm": arm, "score": expit(lead * label + noise - 1.5)})
        for arm, lead in (("new", 2.5), ("old", 2.2))
    )
    found = verdict_row(table, metric="npv")
    assert 0.001 < found.high - found.low < 0.006


def test_a_prevalence_needs_two_classes():
    grades = np.arange(300) % 3
    table = pd.DataFrame({"case": range(300), "label": grades, "prediction": np.roll(grades, 1)[::-1]})
    with pytest.raises(UserError, match="prevalence` is that of one finding"):
        audit(table, prevalence=0.1)
    found = audit(table, prevalence=0.1, cuts=[2], resamples=100).estimates
    assert set(found.query("metric == 'ppv'").finding) == {">=2"}


def test_an_interval_reaches_further_on_the_side_of_rare_large_values():
    draws = np.random.default_rng(0).gamma(8, size=2000) - 8
    low, high = Effect(Resampled(np.zeros(1), draws), 1000).interval()
    assert low == pytest.approx(-1.96 * draws.std(), rel=0.01) and high > -1.3 * low
