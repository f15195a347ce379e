"""What each expectation makes of a result, and where certainty would be false."""

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import claim, estimate, judged, row, trial, verdict_row
from scipy.special import ndtr
from scipy.stats import binomtest

from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.judge import judge
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import Comparison, JudgeSettings
from fairtrial.evaluation.statistics.gains import Gain
from fairtrial.evaluation.statistics.inference import Effect
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.statistics.resampled import Resampled
from fairtrial.evaluation.verdicts.assessment import Assessment, Evidence, Request
from fairtrial.evaluation.verdicts.decisions import conclude
from fairtrial.reporting.audit import audit_page

ALIKE = {"metric": "sensitivity", "attribute": "sex", "group": "female - male", "expect": "equivalent", "margin": 0.15}


@pytest.mark.parametrize(
    ("new", "margin", "outcomes"),
    [
        (2.0, 0.02, ["holds", "holds", "ruled_out"]),  # a gain of 0.06
        (1.6, 0.03, ["ruled_out", "holds", "holds"]),  # of 0.015, which is real, but shown to be under the margin
        (1.5, 0.02, ["ruled_out", "holds", "holds"]),
        (1.5, 0.001, ["open", "open", "open"]),
        (1.4, 0.05, ["ruled_out", "holds", "holds"]),  # a real loss, but a small one
        (1.0, 0.02, ["ruled_out", "ruled_out", "ruled_out"]),
    ],
)
def test_each_expectation_has_its_outcome(new, margin, outcomes):
    claims = {
        one: claim({"metric": "auc", "margin": margin, "expect": one}) for one in ("better", "no_worse", "equivalent")
    }
    found = judged(trial({"new": new, "old": 1.5}), {"claims": claims})
    assert found.claims.outcome.tolist() == outcomes == [one["outcome"] for one in found.metrics["claims"].values()]
    assert found.claims.verdict.nunique() == 1
    assert ((found.claims.settled_by != "") == (found.claims.outcome == "open")).all()
    assert ("the gain is real" in found.claims.reason[0]) == (new == 1.6)


@pytest.mark.parametrize(
    "comparison",
    [
        {"metric": "fpr"},
        {"metric": "eod"},
        {"metric": "tpr_gap"},
        {"metric": "tpr", "attribute": "sex", "group": "female - male"},
    ],
)
def test_a_gain_follows_the_metrics_better_direction(comparison):
    table = trial({"new": (2, 0.3), "old": 2})
    table.loc[table.arm == "new", "score"] **= 0.5
    asked = comparison | {"expect": "no_worse", "margin": 0.1}
    assert verdict_row(table, **asked).outcome == "ruled_out"
    assert verdict_row(table, **asked, arm="old", control="new").outcome == "holds"


def outcomes(*gains):
    """Of a claim that no gain is under -0.1, where each has a standard error of 0.01."""
    claimed = []
    for value in gains:
        effect = Effect(Resampled(np.array([value]), np.array([-1, 1]) / 2**0.5 / 100), 10**6)
        gain = Gain(value, effect.interval)
        evidence = Evidence(gain, gain.moved(0.1), gain.moved(-0.1), effect, effect.p)
        request = Request("c", "new", "old", Key("auc"), 0.1, "no_worse")
        claimed.append(Assessment(request, {"claim": "c", "margin": 0.1}, evidence, "worse"))
    return [row["outcome"] for row in conclude(claimed)]


def test_only_ruling_out_takes_holms_correction():
    assert outcomes(-0.118) == ["ruled_out"]
    assert outcomes(-0.118, -0.082) == ["open", "holds"]
    assert outcomes(-0.121, -0.082) == ["ruled_out", "holds"]


def test_an_open_claim_says_what_would_settle_it():
    few = verdict_row(trial({"new": 1.6, "old": 1.5}, cases=100, seeds=1), metric="accuracy", margin=0.02)
    leads = enumerate((1.2, 1.5, 1.8, 2.1, 2.4))
    table = pd.concat(trial({"new": lead, "old": 1.5}, seeds=1).assign(seed=seed) for seed, lead in leads)
    unsteady = verdict_row(table, metric="auc", margin=0.02)
    levelled = verdict_row(trial({"new": 0.7, "old": (0.7, 2.5)}), metric="tpr_gap")
    table = trial({"new": 1.5})
    on_the_limit = verdict_row(table, control="", metric="auc", target=estimate(judged(table), "auc").value)
    rows = [few, unsteady, levelled, on_the_limit]
    assert [one.settled_by for one in rows] == ["more subjects", "more runs", "nothing", "more subjects and runs"]
    assert "may lie near a limit" in on_the_limit.reason and few.times_subjects > 1 == few.times_runs
    assert "levelled down" in levelled.reason and {one.outcome for one in rows} == {"open"}


@pytest.mark.parametrize(
    ("model", "comparison", "outcome"),
    [
        (1.5, ALIKE, "holds"),
        ((0.3, 2), ALIKE, "ruled_out"),
        (1.5, ALIKE | {"margin": 0.01}, "open"),
        ((0.3, 2), {"metric": "eod", "expect": "equivalent", "margin": 0.1}, "ruled_out"),
        (1.5, {"metric": "tpr_gap", "target": 0.2}, "holds"),
        (2.5, {"metric": "sensitivity", "target": 0.85}, "holds"),
        (1.5, {"metric": "sensitivity", "target": 0.85}, "ruled_out"),
        (1.5, {"metric": "fpr", "target": 0.3}, "holds"),
    ],
)
def test_a_claim_about_one_arm(model, comparison, outcome):
    assert verdict_row(trial({"new": model}), control="", **comparison).outcome == outcome


def test_a_constant_model_is_not_shown_to_serve_groups_alike():
    found = verdict_row(trial({"new": 1.5}).eval("score = 0.5 + score / 2"), control="", **ALIKE)
    assert (found.outcome, found.settled_by) == ("open", "nothing") and "near-constant" in found.reason


@pytest.mark.parametrize(
    ("comparison", "message"),
    [
        ({"control": "b", "expect": "no_worse"}, "needs a `margin`"),
        ({}, "or a `target`"),
        ({"control": "b", "target": 0.5}, "not both"),
        ({"metric": "eod"}, "no gap is better than 0"),
    ],
)
def test_a_claim_that_could_never_be_decided_is_refused(comparison, message):
    with pytest.raises(UserError, match=message):
        parse(Comparison, {"arm": "a", "metric": "auc"} | comparison, "claim")


@pytest.mark.parametrize(
    ("new", "target", "outcome"), [(1.5, 0.5, "ruled_out"), (1.5, 0.99, "open"), (1, 0.99, "ruled_out")]
)
def test_a_failed_positive_control_keeps_a_claim_open_unless_the_method_was_found_worse(new, target, outcome):
    control, claims = {"arm": "old", "metric": "auc", "target": target}, {"c": claim({"metric": "auc", "margin": 0.03})}
    found = judged(trial({"new": new, "old": 1.5}), {"claims": claims, "positive_control": control})
    assert found.claims.outcome.tolist() == [outcome, "holds" if target == 0.5 else "ruled_out"]
    assert ("positive control" in found.claims.reason[0]) == (outcome == "open")
    assert row(found.comparisons, claim="c").bars == ("ruled_out" if outcome == "open" else "")


def test_a_metric_that_is_not_calibrated_rules_nothing_out():
    table = trial({"new": 1.5, "old": 1.5})
    table.loc[table.arm == "new", "score"] **= 0.2
    found = verdict_row(table, metric="ece")
    assert (found.verdict, found.outcome) == ("worse", "open")


@pytest.mark.parametrize(("positives", "outcome"), [(15, "open"), (600, "holds")])
@pytest.mark.parametrize("metric", ["auc", "sensitivity"])
def test_few_positives_cannot_show_that_nothing_is_missed(metric, positives, outcome):
    rng, label = np.random.default_rng(0), np.arange(positives + 300) < positives
    logits = 8 * label - 4 + rng.normal(size=len(label))
    table = pd.concat(
        pd.DataFrame({"arm": arm, "label": label, "score": ndtr(logits + rng.normal(0, 0.1, len(label)))})
        for arm in ("new", "old")
    )
    found = verdict_row(table, metric=metric, margin=0.02, expect="equivalent")
    assert found.outcome == outcome and (found.verdict == "equivalent") == (outcome == "holds")


@pytest.mark.parametrize("missed", [1, 3, 8])
def test_rare_losses_get_about_the_exact_binomial_bound(missed):
    weights = np.random.default_rng(0).multinomial(200, np.full(200, 1 / 200), 4000)
    effect = Effect(Resampled(np.array([missed / 200]), weights[:, :missed].sum(axis=1) / 200), 200, unit=1 / 200)
    assert effect.interval()[1] == pytest.approx(binomtest(missed, 200).proportion_ci().high, rel=0.05)


def test_the_p_value_and_the_interval_agree_about_zero():
    rng = np.random.default_rng(0)
    for _ in range(300):
        series = Resampled(
            rng.normal(0, 0.05, 1), rng.normal(0, rng.uniform(0, 0.03), 50), slack=tuple(rng.uniform(0, 0.01, 2))
        )
        effect = Effect(series, 30, rng.uniform(0, 0.05))
        assert (effect.p < 0.05) == (np.prod(effect.interval()) > 0)


def test_one_huge_subject_is_named_and_decides_nothing():
    table = trial({"new": 1.5, "old": 1.5}, cases=400)
    huge = table.case < "00200"
    table.loc[huge & (table.arm == "new"), "score"] = ndtr(3 * table.label - 1.5)
    assert verdict_row(table, metric="auc").verdict == "better"
    found = verdict_row(table.assign(subject=table.subject.mask(huge, "one")), metric="auc")
    assert found.verdict == "inconclusive" and "a few subjects hold most of the cases" in found.warnings


def test_noise_that_is_new_in_each_run_is_counted_once():
    table = trial({"new": 1.5, "old": 1.5}, seeds=20, run_noise=1)
    values = table.groupby(["arm", "seed"]).apply(lambda run: ((run.score >= 0.5) == run.label).mean())
    error = (values["new"] - values["old"]).sem()
    assert error <= verdict_row(table, metric="accuracy").standard_error + 1e-9 < 1.2 * error


@pytest.mark.parametrize("female", np.linspace(1.1, 1.5, 9))
def test_a_gap_between_two_groups_and_its_contrast_agree_about_zero(female):
    settings = {"compare": ["new:old"], "metrics": ["tpr", "tpr_gap"]}
    found = judged(trial({"new": (female, 1.5), "old": (0.9, 1.5)}, seeds=1), settings)
    gap, contrast = (
        estimate(found, "tpr_gap", "sex", arm="new"),
        estimate(found, "tpr", "sex", "female - male", arm="new"),
    )
    assert (gap.low > 0) == (contrast.low * contrast.high > 0) == ("noise floor" not in gap.note)
    assert gap.high == pytest.approx(max(-contrast.low, contrast.high))
    assert row(found.comparisons, metric="tpr_gap").p == pytest.approx(row(found.comparisons, group="female - male").p)


def test_audit_takes_claims_without_a_control_and_shows_outcomes(tmp_path):
    found = audit(
        trial({"a": 1.5, "b": (0.3, 2)}),
        metrics=["sensitivity:sex:female - male"],
        expect="equivalent",
        margin=0.15,
        resamples=200,
    )
    assert found.claims.outcome.tolist() == ["holds", "ruled_out"]
    page = audit_page(found)
    assert "lies within the margin of 0.15" in page and "larger than the margin of 0.15" in page
    found.write(tmp_path)
    for name in ("claims", "comparisons"):  # as an earlier release wrote them
        table = pd.read_csv(tmp_path / f"{name}.csv")
        table.drop(columns=["outcome", "reason", "settled_by", "expect", "runs"], errors="ignore").to_csv(
            tmp_path / f"{name}.csv"
        )
    assert Evaluation.read(tmp_path).claims.outcome.tolist() == ["open", "ruled_out"]


def test_semicolons_in_names_do_not_cut_a_warning_apart():
    table = trial({"a; b": 1.5}).assign(score=0.9)
    assert "<li>near-constant predictor: a; b gives" in audit_page(audit(table, resamples=100))


@pytest.mark.parametrize(("new", "outcome"), [(2.0, "holds"), (1.0, "ruled_out")])
@pytest.mark.parametrize("untested", ["new", "old"])
def test_an_arm_that_is_no_test_of_its_method_settles_only_the_positive_control(new, outcome, untested):
    table, control = trial({"new": new, "old": 1.5}), {"arm": untested, "metric": "auc", "target": 0.5}
    settings = JudgeSettings(claims={"gain": claim({"metric": "auc"})}, positive_control=control, resamples=200)
    assert judge(table, settings).claims.outcome.tolist() == [outcome, "holds"]
    found = judge(table, settings, reservations={"": {untested: ["its loss never acted"]}})
    assert found.claims.outcome.tolist() == ["open", "holds"] and "arm works" in found.claims.settled_by[0]
    assert f"in {untested}, its loss never acted" in found.claims.warnings[0]
    assert "its loss never acted" in found.estimates.query("arm == @untested").to_csv()


def test_a_claim_that_waits_for_an_open_positive_control_names_what_would_settle_that():
    table = trial({"new": 1.5, "old": 1.5})
    control = {"arm": "new", "metric": "auc", "target": 0.835}
    found = judged(table, {"claims": {"gain": claim({"metric": "auc", "margin": 0.03})}, "positive_control": control})
    assert found.claims.outcome.tolist() == ["open", "open"]
    waiting, remedy = found.claims.settled_by
    assert waiting == remedy and remedy.startswith("more subjects")
    assert found.claims.reason[0].endswith(f"{remedy} would settle that")
