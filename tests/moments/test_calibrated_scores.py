"""Calibration from the totals, against cases that the head has not seen."""

import numpy as np
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fairtrial.models.moments import calibration
from fairtrial.models.moments.heads import fit_head
from fairtrial.models.moments.sums import sum_batches


def cases(count, width=200, classes=2, apart=0.2, seed=0):
    """As an encoder's features are, these are strongly correlated, and some cases lie far out."""
    world, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    labels, spread = np.arange(count) % classes, np.sqrt(4 / rng.chisquare(6, (count, 1)))
    features = apart * world.normal(size=(classes, width))[labels] + spread * rng.normal(size=(count, width))
    return features / np.arange(1, width + 1) ** 0.5, labels


def head_of(features, labels, **options):
    return fit_head(sum_batches([(features, labels, labels * 0 - 1)], labels.max() + 1, 0), **options)


def test_few_cases_in_many_dimensions_get_scores_that_mean_what_they_say():
    training, (features, labels) = cases(120, apart=0.12), cases(5000, apart=0.12, seed=1)
    raw, ours = (head_of(*training, calibrate=on).probabilities(features)[:, 1] for on in (False, True))
    slopes = [LogisticRegression(C=1e9).fit(logit(one)[:, None], labels).coef_.item() for one in (raw, ours)]
    assert slopes[0] < 0.4 and 0.75 < slopes[1] < 1.33
    assert log_loss(labels, ours) < 0.8 * log_loss(labels, raw)


@pytest.mark.parametrize("balance", ["none", "class", "cell"])
@pytest.mark.parametrize("classes", [2, 5])
def test_no_call_changes_and_with_two_classes_no_rank(balance, classes):
    training, (features, _) = cases(123, classes=classes), cases(500, classes=classes, seed=1)
    raw, ours = (head_of(*training, balance=balance, calibrate=on).probabilities(features) for on in (False, True))
    assert (raw.argmax(1) == ours.argmax(1)).all() and ours.max(1).mean() < raw.max(1).mean()
    assert classes > 2 or (raw[:, 1].argsort() == ours[:, 1].argsort()).all()


def test_classes_that_lie_far_apart_get_no_more_certainty_than_their_cases_can_show():
    training, (features, _) = cases(200, 20, apart=3), cases(500, 20, apart=3, seed=1)
    raw, ours = (head_of(*training, calibrate=on).probabilities(features).min(1) for on in (False, True))
    assert np.median(raw) < 1e-36 and 1e-4 < np.median(ours) < 0.02


def test_the_logits_of_new_cases_are_those_of_leaving_each_case_out():
    rng, labels, shrinkage = np.random.default_rng(0), np.arange(160) % 2, 0.3
    features = rng.normal(size=(160, 80)) + 0.3 * labels[:, None]

    def log_odds(head, rows):
        return features[rows] @ np.diff(head.weight, axis=0)[0] + np.diff(head.bias)

    options = {"balance": "class", "shrinkage": shrinkage, "calibrate": False}
    heads = (head_of(np.delete(features, row, 0), np.delete(labels, row), **options) for row in range(160))
    left_out = np.array([log_odds(head, [row])[0] for row, head in enumerate(heads)])
    head, means = head_of(features, labels, **options), np.stack([features[labels == k].mean(0) for k in (0, 1)])
    within = np.cov((features - means[labels]).T, bias=True)
    seen = calibration.Logits(means @ head.weight.T + head.bias, head.weight @ within @ head.weight.T)
    ours = calibration.of_new_cases(seen, np.array([80, 80]), within, shrinkage, shrinkage * within.diagonal().mean())
    observed = [left_out[labels == label] for label in (0, 1)]
    np.testing.assert_allclose(np.diff(ours.means).ravel(), [own.mean() for own in observed], rtol=0.05)
    assert [-1, 1] @ ours.covariance @ [-1, 1] == pytest.approx(np.mean([own.var() for own in observed]), rel=0.1)
    assert np.diff(seen.means)[1] > 1.3 * observed[1].mean()


def test_a_class_of_one_case_and_features_without_signal_get_finite_scores():
    features, labels = cases(60, apart=0)
    for rows in (slice(2), slice(3), slice(None)):
        scores = head_of(features[rows], labels[rows]).probabilities(cases(50, apart=0, seed=1)[0])
        assert np.isfinite(scores).all() and len(np.unique(scores[:, 1].astype(np.float32))) > 40
