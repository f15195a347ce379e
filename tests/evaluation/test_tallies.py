"""The groups' own metrics in every draw, against scikit-learn on tables whose subjects are really repeated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate, judged, trial
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from fairtrial.evaluation.inputs.attributes import UNKNOWN, Attribute
from fairtrial.evaluation.inputs.predictions import ModelOutput, Split
from fairtrial.evaluation.metrics import GROUP_METRICS
from fairtrial.evaluation.statistics import weights
from fairtrial.evaluation.statistics.resampling import Resampler

RISK, PREVALENCE = 0.3, 0.02
SECOND = 2  # the resampler's number for the cases with `group` 1


def cases(count=900, folds=1, seed=0):
    """Tied scores, several cases of a subject, and a second group whose scores are too high."""
    rng = np.random.default_rng(seed)
    label, group = (rng.random(count) < 0.25) * 1, (rng.random(count) < 0.4) * 1
    subject = np.unique(rng.integers(count, size=count), return_inverse=True)[1]
    score = expit((1.3 * label + 0.7 * group + rng.normal(size=count)[subject] - 1.2).round(1))
    columns = {"label": label, "group": group, "subject": subject, "fold": subject % folds}
    return pd.DataFrame(columns | {"score": score, "prediction": (score >= 0.5) * 1})


def as_split(table, classes=2, **fields):
    scores = table.filter(like="score").to_numpy().T
    run = ModelOutput(table.prediction.to_numpy(), scores, table.fold.to_numpy() if table.fold.any() else None)
    attributes = {"group": Attribute(["0", "1", UNKNOWN], table.group.to_numpy())}
    names = list(map(str, range(classes)))
    return Split(names, table.label.to_numpy(), table.subject.to_numpy(), attributes, {"a": {"0": run}}, **fields)


def drawn(split, metric, resamples=100, part="compute"):
    """[group, class, draw]"""
    tallies = Resampler(split, resamples, PREVALENCE, RISK).tally(split.runs["a"]["0"])
    with np.errstate(divide="ignore", invalid="ignore"):
        return getattr(GROUP_METRICS[metric], part)(tallies)


def against_all(table, side):
    folds = [own for _, own in table[(table.group == 1) | (table.label != side)].groupby("fold")]
    pairs = [own.label.sum() * (1 - own.label).sum() for own in folds]
    return np.average([sk.roc_auc_score(own.label, own.score) for own in folds], weights=pairs)


def slope(own):
    return LogisticRegression(C=1e12, tol=1e-10).fit(logit(own[["score"]].to_numpy()), own.label).coef_.item()


def predictive(own, label):
    shares = np.array([1 - PREVALENCE, PREVALENCE]) / np.bincount(own.label)
    return sk.precision_score(own.label, own.prediction, pos_label=label, sample_weight=shares[own.label])


def reference(table, metric):
    own = table[table.group == 1]
    return {
        "positive_auc": lambda: against_all(table, 1),
        "negative_auc": lambda: against_all(table, 0),
        "calibration_slope": lambda: slope(own),
        "calibration_intercept": lambda: brentq(lambda a: (own.label - expit(a + logit(own.score))).sum(), -30, 30),
        "net_benefit": lambda: ((own.score >= RISK) * np.where(own.label, 1, -RISK / (1 - RISK))).mean(),
        "ppv": lambda: predictive(own, 1),
        "npv": lambda: predictive(own, 0),
    }[metric]()


@pytest.mark.parametrize(("count", "folds"), [(900, 1), (900, 3), (7000, 1)])
@pytest.mark.parametrize(
    "metric",
    ["positive_auc", "negative_auc", "calibration_slope", "calibration_intercept", "net_benefit", "ppv", "npv"],
)
def test_every_draw_follows_the_table_that_it_stands_for(metric, count, folds):
    table = cases(count, folds)
    found = drawn(as_split(table), metric)[SECOND, 0]
    assert found[0] == pytest.approx(reference(table, metric), abs=1e-6)
    repeats = np.hstack(weights.draw_weights(table.subject.nunique(), 100)).astype(int)[table.subject]
    exact = np.array([reference(table.loc[table.index.repeat(repeats[:, draw])], metric) for draw in range(12)])
    without = [reference(table[table.fold != fold], metric) for fold in range(folds if folds > 1 else 0)]
    errors = np.r_[found[1:13] - exact, found[101:] - without]
    assert np.sqrt(np.mean(errors**2)) < (0.2 * exact.std() if "_" in metric and "net" not in metric else 1e-6)


@pytest.mark.parametrize("folds", [1, 4])
def test_both_sides_of_the_auc_equal_it_for_everyone(folds):
    split = as_split(cases(folds=folds))
    auc = drawn(split, "auc", 400)[0, 0]
    for metric in ("positive_auc", "negative_auc"):
        found = drawn(split, metric, 400)[0, 0]
        assert found[0] == pytest.approx(auc[0]) and found[1:401].std() == pytest.approx(auc[1:401].std(), rel=0.03)


def test_with_more_classes_each_is_set_against_the_rest():
    rng, table = np.random.default_rng(1), cases().drop(columns="score")
    table["label"] = rng.integers(3, size=len(table))
    table[["score_0", "score_1", "score_2"]] = rng.dirichlet([1, 1, 1], len(table)) / 2 + np.eye(3)[table.label] / 8
    for metric, side in (("positive_auc", 1), ("negative_auc", 0)):
        binary = [table.assign(label=(table.label == k) * 1, score=table[f"score_{k}"]) for k in range(3)]
        assert drawn(as_split(table, 3), metric)[SECOND, :, 0] == pytest.approx([against_all(b, side) for b in binary])


def test_a_shortcut_shows_in_positive_auc_and_not_within_groups():
    table = cases(4000).assign(group=lambda table: table.group.map({0: "a", 1: "b"}))
    found = judged(table.drop(columns=["fold", "prediction"]))
    within, positives, negatives = (
        estimate(found, metric, "group", "a - b") for metric in ("auc", "positive_auc", "negative_auc")
    )
    assert within.low < 0 < within.high and positives.high < -0.05 and negatives.low > 0.05


@pytest.mark.parametrize("scores", [[0.5] * 6, [0.1, 0.2, 0.3, 0.6, 0.7, 0.8], [0.1, 0.2, 0.4, 0.4, 0.7, 0.8]])
def test_a_slope_needs_classes_that_overlap(scores):
    own = pd.DataFrame({"label": [0, 0, 0, 1, 1, 1], "score": scores, "subject": range(6)})
    table = pd.concat([cases().assign(group=0), own.assign(group=1, fold=0, prediction=0)])
    slopes, intercepts = (drawn(as_split(table), f"calibration_{part}")[:, 0, 0] for part in ("slope", "intercept"))
    assert np.isnan(slopes[SECOND]) and slopes[1] == pytest.approx(slope(cases()), abs=1e-5)
    assert intercepts[SECOND] == pytest.approx(reference(table, "calibration_intercept"))


@pytest.mark.parametrize(("stretch", "shift"), [(40, 0), (30, -40), (0.001, -15)])
def test_extreme_scores_have_a_calibration_line(stretch, shift):
    table = cases()
    table["score"] = expit(stretch * logit(table.score) + shift)
    clipped = table.assign(score=table.score.clip(1e-7, 1 - 1e-7))
    found = drawn(as_split(table), "calibration_intercept")[SECOND, 0]
    assert np.isfinite(found).all() and found[0] == pytest.approx(reference(clipped, "calibration_intercept"))
    own = clipped[clipped.group == 1]
    logits = logit(own.score)
    expected = slope(own.assign(score=expit((logits - logits.mean()) / logits.std()))) / logits.std()
    assert drawn(as_split(table), "calibration_slope")[SECOND, 0, 0] == pytest.approx(expected, rel=1e-4)


def test_net_benefit_is_measured_only_at_a_stated_risk():
    table = trial({"new": 1.5}, cases=200, seeds=1)
    assert not {"net_benefit", "qwk", "mean"} & set(judged(table).estimates.metric)
    expected = reference(table.assign(group=1), "net_benefit")
    assert estimate(judged(table, {"risk": RISK}), "net_benefit").value == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["ppv", "npv"])
def test_reweighted_calls_are_as_many_as_their_precision_implies(metric):
    table = cases(6000).assign(subject=range(6000), prediction=lambda table: (table.score > 0.6) * 1)
    split = as_split(table)
    values, calls = drawn(split, metric, 1000)[0, 0], drawn(split, metric, 1000, "calls")[0, 1, 0]
    made = table[table.prediction == (metric == "ppv")].label.value_counts()
    assert 1 / (values[0] * (1 - values[0]) * calls) == pytest.approx((1 / made).sum())  # the logit's variance
    assert values[0] * (1 - values[0]) / calls > values[1:].var()
    plain = Resampler(split, 100).tally(split.runs["a"]["0"])
    with np.errstate(invalid="ignore"):
        assert GROUP_METRICS[metric].calls(plain)[0, 1, 0] == pytest.approx(
            (table.prediction == (metric == "ppv")).sum()
        )


def test_kappa_equals_scikit_learns_in_every_draw():
    rng, table = np.random.default_rng(2), cases(folds=3).drop(columns="score")
    table["label"] = rng.choice(5, len(table), p=[0.6, 0.1, 0.2, 0.05, 0.05])
    table["prediction"] = (table.label + rng.integers(-2, 2, len(table))).clip(0, 4)
    found = drawn(as_split(table, 5, task="grades"), "qwk")[SECOND, 0]
    first = weights.draw_weights(table.subject.nunique(), 100)[0][table.subject, 0]
    for draw, repeats in {0: 1, 1: first, 101: table.fold != 0}.items():
        counted = repeats * (table.group == 1)
        expected = sk.cohen_kappa_score(table.label, table.prediction, weights="quadratic", sample_weight=counted)
        assert found[draw] == pytest.approx(expected)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e9, 1), (0, 1e-45), (0, 1e45)])
def test_a_mean_is_resampled_accurately_in_any_unit(offset, unit):
    table = cases(folds=3).assign(label=0, prediction=0)
    found = drawn(as_split(table.assign(score=offset + unit * table.score), 1, task="values"), "mean")[SECOND, 0]
    first = weights.draw_weights(table.subject.nunique(), 100)[0][table.subject, 0]
    for draw, repeats in {0: 1, 1: first, 101: table.fold != 0}.items():
        expected = np.average(table.score, weights=repeats * (table.group == 1))
        assert (found[draw] - offset) / unit == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("metric", ["auc", "sensitivity", "brier", "auprc", "positive_auc", "calibration_slope"])
def test_clusters_are_resampled_in_place_of_subjects(metric):
    table = cases(folds=3)
    sites = table.subject.to_numpy() % 12
    split = as_split(table, clusters=sites)
    np.testing.assert_allclose(drawn(split, metric), drawn(as_split(table.assign(subject=sites)), metric))
    resampler = Resampler(split, 100)
    assert (resampler.units, resampler.subjects) == (12, table.subject.nunique())


def test_findings_share_their_weights_until_judging_ends():
    table = cases()
    whole = as_split(table)
    part = replace(as_split(table[table.subject < 300]), population=table.subject.nunique())
    shared = Resampler(whole, 100).weights
    assert Resampler(part, 100).weights is shared
    judged(trial({"new": 1}, cases=table.subject.nunique(), seeds=1), {"resamples": 100})
    again = Resampler(part, 100).weights
    assert again is not shared and np.array_equal(again[0], shared[0])
