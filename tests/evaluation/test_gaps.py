"""Claims about gaps: paired bounds, margins as shares, absent gaps, and gaps that cancel."""

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, row, trial, verdict_row
from sklearn.metrics import roc_auc_score

from fairtrial.evaluation.audit import audit

CONTRAST = {"metric": "positive_auc", "attribute": "sex", "group": "female - male"}


def test_a_groups_positives_and_negatives_are_ranked_against_everyones():
    table = trial({"new": (0.8, 2)}, seeds=1)
    found, female = judged(table), table.sex == "female"
    for metric, own in (("positive_auc", 1), ("negative_auc", 0)):
        rows = table[female | (table.label != own)]
        assert estimate(found, metric, "sex", "female").value == pytest.approx(roc_auc_score(rows.label, rows.score))
    assert estimate(found, "positive_auc_gap", "sex").value == pytest.approx(-estimate(found, *CONTRAST.values()).value)


def test_arms_that_differ_in_one_case_have_gaps_within_a_small_margin():
    rng, cases = np.random.default_rng(9), np.arange(2800)
    label, tone = cases % 8, np.where(cases // 8 % 3, "lighter", "darker")
    old = np.where(rng.random(len(cases)) < 0.55, label, (label + 1) % 8)
    table = pd.concat(
        pd.DataFrame({"case": cases, "label": label, "prediction": called, "tone": tone, "arm": arm})
        for arm, called in (("new", (old + (cases == 0)) % 8), ("old", old))
    )
    found = verdict_row(table, metric="eopp1", expect="equivalent", margin=0.05)
    assert found.outcome == "holds" and -0.02 < found.gain_low < 0 < found.gain_high < 0.02


@pytest.mark.parametrize("comparison", [CONTRAST, {"metric": "positive_auc_gap"}])
@pytest.mark.parametrize(("female", "outcome"), [(1.6, "holds"), (0.85, "ruled_out")])
def test_a_margin_may_be_a_share_of_the_controls_gap(comparison, female, outcome):
    found = verdict_row(trial({"new": (female, 2), "old": (0.8, 2)}), **comparison, margin="30%")
    assert found.outcome == outcome and found.margin == pytest.approx(0.3 * abs(found.control_value))


@pytest.mark.parametrize(("margin", "outcome"), [(0.1, "ruled_out"), ("30%", "open")])
def test_a_claim_to_close_a_gap_that_is_not_there_says_so_with_its_bound(margin, outcome):
    table = trial({"new": 1.5, "old": 1.5})
    found, gap = verdict_row(table, **CONTRAST, margin=margin), estimate(judged(table), *CONTRAST.values(), arm="old")
    assert found.outcome == outcome and "there was no gap to close" in found.reason
    assert f"at most {max(-gap.low, gap.high):.3f}" in found.reason


@pytest.mark.parametrize(("tolerance", "outcome"), [(0.01, "open"), (0.2, "holds")])
def test_the_cost_of_a_smaller_gap_is_set_against_the_tolerance_and_not_the_margin(tolerance, outcome):
    claims = {"c": claim({"metric": "tpr_gap", "margin": 0.2})}
    found = judged(trial({"new": (1.4, 1.6), "old": (0.5, 2.2)}), {"claims": claims, "tolerance": tolerance})
    assert found.claims.outcome[0] == outcome
    assert ("performance fell" in found.claims.reason[0]) == (outcome == "open")


def test_gaps_of_either_sign_do_not_cancel_over_runs():
    cases = np.arange(6000)
    label, male, luck = cases % 2, cases // 2 % 2, np.random.default_rng(8).random(len(cases))
    runs = []
    for seed in range(10):
        right = luck < np.where(label == 1, 0.75 + 0.2 * (-1) ** seed * (male - 0.5), 0.8)
        columns = {"label": label, "prediction": np.where(right, label, 1 - label), "sex": np.where(male, "M", "F")}
        runs.append(pd.DataFrame({"case": cases, "seed": seed, **columns}))
    found = audit(pd.concat(runs), metrics=["sensitivity:sex:M - F"], expect="equivalent", margin=0.1, resamples=200)
    assert found.claims.outcome[0] != "holds" and "cancel" in found.claims.warnings[0]
    assert row(found.estimates, metric="tpr_gap").low > 0.1
