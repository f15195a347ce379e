"""Values against scikit-learn, fairlearn and published figures."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from evaluation.samples import estimate, judged, trial
from fairlearn import metrics as fair
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from fairtrial.evaluation import metrics
from fairtrial.evaluation.audit import audit
from fairtrial.evaluation.inputs.predictions import load
from fairtrial.evaluation.metrics import METRICS
from fairtrial.evaluation.metrics.kinds import GroupMetric
from fairtrial.evaluation.metrics.of_attributes import equity_scaled
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.evaluation.statistics import resampling
from fairtrial.evaluation.statistics.measures import measure
from fairtrial.evaluation.statistics.planning import plan
from fairtrial.evaluation.statistics.quantities import Key
from fairtrial.evaluation.statistics.weights import draw_weights
from fairtrial.reporting.audit import audit_page


def random_table(seed: int, classes: int, cases: int = 700) -> pd.DataFrame:
    """Coarse scores give many ties, and a subject can have several labels."""
    rng = np.random.default_rng(seed)
    label = rng.integers(classes, size=cases)
    votes = rng.integers(1, 4 + 20 * seed, (cases, classes)) + (2 + 5 * seed) * np.eye(classes)[label]
    scores = votes / votes.sum(axis=1, keepdims=True)
    table = pd.DataFrame(
        {"label": label, "subject": rng.integers(cases, size=cases), "site": rng.choice(list("abc"), cases)}
    )
    if classes == 2:
        return table.assign(score=scores[:, 1], prediction=(scores[:, 1] >= 0.5) * 1)
    return table.assign(**{f"score_{k}": scores[:, k] for k in range(classes)}, prediction=scores.argmax(axis=1))


def calibration_error(outcome: pd.Series, confidence: pd.Series) -> float:
    observed, expected = calibration_curve(outcome, confidence, n_bins=10)
    counts = pd.cut(confidence, np.linspace(0, 1, 11), include_lowest=True).value_counts(sort=False)
    return np.average(np.abs(observed - expected), weights=counts[counts > 0])


def reference_levels(part: pd.DataFrame) -> dict[str, float]:
    label, prediction = part.label, part.prediction
    values = {
        "accuracy": sk.accuracy_score(label, prediction),
        "balanced_accuracy": sk.balanced_accuracy_score(label, prediction),
        "macro_f1": sk.f1_score(label, prediction, average="macro"),
    }
    targets = [1] if "score" in part else sorted(label.unique())
    for name, one_class in {
        "sensitivity": lambda k: sk.recall_score(label == k, prediction == k),
        "specificity": lambda k: sk.recall_score(label != k, prediction != k),
        "ppv": lambda k: sk.precision_score(label == k, prediction == k),
        "npv": lambda k: sk.precision_score(label != k, prediction != k),
        "auprc": lambda k: sk.average_precision_score(label == k, part.get("score", part.get(f"score_{k}"))),
    }.items():
        values[name] = np.mean([one_class(k) for k in targets])
    if "score" in part:
        return values | {
            "auc": sk.roc_auc_score(label, part.score),
            "tpr": fair.true_positive_rate(label, prediction),
            "fpr": fair.false_positive_rate(label, prediction),
            "positive_rate": fair.selection_rate(label, prediction),
            "brier": sk.brier_score_loss(label, part.score),
            "ece": calibration_error(label, part.score),
        }
    scores = part.filter(like="score_")
    return values | {
        "auc": sk.roc_auc_score(label, scores, multi_class="ovr"),
        "tpr": sk.recall_score(label, prediction, average="macro"),
        "fpr": np.mean([fair.false_positive_rate(label == k, prediction == k) for k in label.unique()]),
        "brier": sum(sk.brier_score_loss(label == k, scores[f"score_{k}"]) for k in label.unique()) / 2,
        "ece": calibration_error(label == prediction, scores.max(axis=1)),
    }


def reference_gaps(label: pd.Series, prediction: pd.Series, site: pd.Series) -> dict[str, float]:
    rates = {"tpr": fair.true_positive_rate, "fpr": fair.false_positive_rate}
    frame = fair.MetricFrame(metrics=rates, y_true=label, y_pred=prediction, sensitive_features=site)
    ranges, pairs = frame.difference(), [a - b for a, b in combinations(frame.by_group.to_numpy(), 2)]
    return {
        "dpd": fair.demographic_parity_difference(label, prediction, sensitive_features=site),
        "eod": fair.equalized_odds_difference(label, prediction, sensitive_features=site),
        **dict.fromkeys(("tpr_gap", "eopp1"), ranges.tpr),
        **dict.fromkeys(("fpr_gap", "eopp0"), ranges.fpr),
        "eodd": max(abs(pair.sum()) for pair in pairs),
        "eodd_halved": max(abs(pair.mean()) for pair in pairs),
        "eodd_abs": max(abs(pair).sum() for pair in pairs),
    }


@pytest.mark.parametrize(("seed", "classes"), [(0, 2), (1, 2), (2, 2), (3, 2), (0, 3), (1, 5)])
def test_values_equal_scikit_learn_and_fairlearn(seed, classes):
    table = random_table(seed, classes)
    groups = {site: reference_levels(part) for site, part in table.groupby("site")}
    overall = reference_levels(table)
    targets = [1] if classes == 2 else range(classes)
    gaps = pd.DataFrame(
        reference_gaps((table.label == k) * 1, (table.prediction == k) * 1, table.site) for k in targets
    )
    aucs = np.array([values["auc"] for values in groups.values()])
    expected = {
        ("", ""): overall,
        ("site", ""): {
            **gaps.mean(),
            "worst_auc": aucs.min(),
            "worst_cell": (table.label == table.prediction).groupby([table.site, table.label]).mean().min(),
            "es_auc": overall["auc"] / (1 + abs(aucs - overall["auc"]).sum()),
        },
        ("site", "c - a"): {metric: groups["c"][metric] - groups["a"][metric] for metric in overall},
        **{("site", site): values for site, values in groups.items()},
    }
    found = judged(table.drop(columns="prediction"), {"contrasts": {"site": ["c", "a"]}}).estimates.dropna(
        subset="value"
    )
    found = found[~found.metric.str.contains("tive_auc|calibration_")]  # test_tallies.py has these
    of_classes, found = found[found.finding != ""], found[found.finding == ""]
    assert len(of_classes) == (0 if classes == 2 else 4 * classes)
    for row in of_classes.itertuples():
        target = int(row.finding)
        binary = (table[["label", "prediction"]] == target).astype(int).assign(score=table[f"score_{target}"])
        assert row.value == pytest.approx(reference_levels(binary)[row.metric])
    assert {(row.attribute, row.group, row.metric): row.value for row in found.itertuples()} == pytest.approx(
        {(*scope, metric): value for scope, values in expected.items() for metric, value in values.items()}, abs=1e-9
    )


@pytest.mark.parametrize(("classes", "cases"), [(2, 700), (4, 700), (2, 9000), (3, 9000)])
def test_a_resample_equals_the_table_with_its_subjects_repeated(classes, cases):
    """With 9,000 cases the products are taken in tiles."""
    table = random_table(2, classes, cases)
    split = load(table, JudgeSettings()).conditions[0].test
    resampler = resampling.Resampler(split, 600)
    found = measure(
        split.runs["model"].values(),
        resampler,
        plan(
            split, resampler, [], [one for one in METRICS.values() if "classes" in one.tasks and not one.setting]
        ).values(),
    )
    weights = np.hstack(draw_weights(resampler.subjects, 600)).astype(int)
    assert (weights.sum(axis=0) == table.subject.nunique()).all()
    for draw in (0, 599):
        repeated = table.loc[table.index.repeat(weights[split.subjects, draw])]
        for scope, part in {("", ""): repeated, ("site", "c"): repeated[repeated.site == "c"]}.items():
            for metric, value in reference_levels(part).items():
                tolerance = 6 / len(part) if metric == "auprc" else 1e-6  # its resamples are right to first order
                assert found[Key(metric, *scope)].values.draws[draw] == pytest.approx(value, abs=tolerance), metric


# FairCLIP's README: overall AUC, then the group AUCs and ES-AUC for race, gender and ethnicity.
PUBLISHED = [
    (0.6902, (0.7078, 0.7242, 0.6741, 0.6464), (0.6628, 0.7253, 0.6495), (0.6940, 0.5830, 0.6212)),
    (0.7106, (0.7306, 0.7357, 0.6973, 0.6714), (0.6786, 0.7518, 0.6621), (0.7154, 0.5583, 0.6141)),
    (0.7222, (0.7378, 0.7728, 0.7102, 0.6698), (0.6923, 0.7591, 0.6770), (0.7260, 0.6052, 0.6443)),
    (0.7275, (0.7624, 0.7697, 0.7126, 0.6662), (0.6955, 0.7676, 0.6786), (0.7316, 0.6156, 0.6519)),
]


@pytest.mark.parametrize("published", PUBLISHED)
def test_es_auc_reproduces_published_rows(published):
    overall, *attributes = published
    for *groups, expected in attributes:
        assert equity_scaled(np.array(overall), np.array(groups)) == pytest.approx(expected, abs=0.0002)


def from_confusions(**confusions: list[list[int]]) -> pd.DataFrame:
    rows = [
        (tone, label, prediction)
        for tone, confusion in confusions.items()
        for (label, prediction), count in np.ndenumerate(confusion)
        for _ in range(count)
    ]
    return pd.DataFrame(rows, columns=["tone", "label", "prediction"])


def test_equalised_odds_variants_on_a_known_vector():
    evaluation = judged(from_confusions(a=[[8, 1, 1], [2, 6, 2], [0, 1, 9]], b=[[6, 3, 1], [0, 9, 1], [3, 1, 6]]))
    expected = {"eopp0": 1 / 15, "eopp1": 4 / 15, "eodd_halved": 0.15, "eodd": 0.3, "eodd_abs": 1 / 3}
    assert {metric: estimate(evaluation, metric, "tone").value for metric in expected} == pytest.approx(expected)
    assert estimate(evaluation, "auc").note.startswith("the table has no scores")


def test_opposite_gaps_cancel_only_in_eodd():
    evaluation = judged(from_confusions(a=[[9, 1], [1, 9]], b=[[7, 3], [3, 7]]))
    found = [estimate(evaluation, metric, "tone").value for metric in ("eodd", "eodd_abs", "eod", "dpd")]
    assert found == pytest.approx([0, 0.4, 0.2, 0])


def test_a_rare_class_is_left_out_of_a_gap_and_listed():
    evaluation = judged(from_confusions(a=[[8, 2, 0], [2, 8, 0], [0, 0, 10]], b=[[6, 4, 0], [2, 8, 0], [9, 0, 0]]))
    gap = estimate(evaluation, "eopp1", "tone")
    assert gap.value == pytest.approx(0.1)
    assert "fewer than 10 subjects in a compared group: 2" in gap.note


def test_a_group_with_one_class_is_undefined_and_named():
    table = pd.DataFrame({"label": [0, 1, 0, 1, 0, 0], "score": [0.1, 0.9, 0.2, 0.8, 0.1, 0.3], "g": list("aaaabb")})
    evaluation = judged(table)
    for metric, group in [("auc", "b"), ("tpr", "b"), ("worst_auc", ""), ("es_auc", ""), ("eod", "")]:
        found = estimate(evaluation, metric, "g", group)
        assert np.isnan(found.value)
        assert "g 'b' has no positive subjects" in found.note
    small = estimate(evaluation, "fpr", "g", "b")
    assert (small.value, small.subjects) == (0, 2)
    assert np.isnan(small.low)


def test_a_perfect_rate_still_has_an_interval():
    found = estimate(judged(from_confusions(a=[[20, 0], [0, 20]])), "tpr")
    assert (found.value, found.high) == (1, 1)
    assert 0.8 < found.low < 0.85  # Wilson's for 20 of 20 is 0.839


def test_a_contrast_has_newcombes_interval():
    """For 56 of 70 against 48 of 80 it is 0.052 to 0.334; the t quantile and the resampling widen it slightly."""
    evaluation = judged(from_confusions(a=[[20, 0], [14, 56]], b=[[20, 0], [32, 48]]), {"resamples": 4000})
    found = estimate(evaluation, "tpr", "tone", "a - b")
    assert (found.low, found.high) == pytest.approx((0.052, 0.334), abs=0.01)
    assert estimate(evaluation, "fpr", "tone", "a - b").high > 0.15  # though neither group has a false positive


def test_a_new_metric_is_one_entry(monkeypatch):
    youden = GroupMetric(
        "youden", "Youden's index", "", "", lambda t: t.scored(t.hits / t.actual - t.false_alarms / t.others)
    )
    monkeypatch.setitem(metrics.METRICS, "youden", youden)
    monkeypatch.setitem(metrics.GROUP_METRICS, "youden", youden)
    found = audit(
        trial({"new": 2, "old": 1}, cases=300, seeds=2), compare=["new:old"], metrics=["youden"], resamples=100
    )
    value, tpr, fpr = (estimate(found, name, "sex", "male", arm="new").value for name in ("youden", "tpr", "fpr"))
    assert value == pytest.approx(tpr - fpr) and found.claims.outcome.item() == "holds"
    assert "new is better than old in Youden&#x27;s index" in audit_page(found)


def test_the_draws_of_a_large_table_are_multinomial():
    from scipy import stats

    counts = np.hstack(draw_weights(5001, 600))
    assert counts.shape == (5001, 600) and set(counts.sum(0)) == {5001}
    expected = stats.binom.pmf(np.arange(7), 5001, 1 / 5001) * counts.size
    assert stats.chi2.sf((np.square(np.bincount(counts.ravel())[:7] - expected) / expected).sum(), 7) > 0.001
    for part in (counts[:1000], counts[::5][:1000], counts[-1000:]):
        assert part.sum(0).var() == pytest.approx(1000 * 0.8, rel=0.15) and part.mean() == pytest.approx(1, abs=0.005)
