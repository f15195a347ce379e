"""The sums and their heads, against scikit-learn and against the cases themselves."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

from fairtrial.config.errors import UserError
from fairtrial.models.moments import heads
from fairtrial.models.moments.heads import fit_head
from fairtrial.models.moments.sums import Sums, in_large_cells, sum_batches

HEADS = [("discriminant", "none"), ("discriminant", "class"), ("discriminant", "cell"), ("ridge", "none")]


def cases(seed, count=300, width=12, classes=3, groups=2):
    """Correlated features far from 0, unequal classes, and some unknown groups."""
    rng = np.random.default_rng(seed)
    labels, codes = rng.choice(classes, count, p=rng.dirichlet([4] * classes)), rng.integers(-1, groups, size=count)
    signal = rng.normal(size=(classes, width))[labels] / 2 + rng.normal(size=(groups + 1, width))[codes] / 2
    features = (signal + rng.normal(size=(count, width))) @ rng.normal(size=(width, width)) + 20
    return features.astype(np.float32), labels, codes


def summed(features, labels, codes, classes=3, groups=2):
    return sum_batches([(features, labels, codes)], classes, groups)


@pytest.mark.parametrize("seed", range(40))
def test_any_partition_in_any_order_gives_the_pooled_scores(seed):
    rng = np.random.default_rng([seed, 1])
    shape = {"classes": int(rng.integers(2, 7)), "groups": int(rng.integers(0, 4))}
    features, labels, codes = cases(seed, int(rng.integers(40, 400)), int(rng.integers(2, 80)), **shape)
    # Sites of one class, of one cell, of one case, and of anything.
    owners = [labels, labels * 9 + codes, np.arange(len(labels)) % 37, rng.integers(5, size=len(labels))][seed % 4]
    sites = [rng.permutation(np.flatnonzero(owners == owner)) for owner in rng.permutation(np.unique(owners))]
    sent = [summed(features[own], labels[own], codes[own], **shape).tensors() for own in sites]
    total, pooled = reduce(add, map(Sums.from_tensors, sent)), summed(features, labels, codes, **shape)
    for kind in HEADS:
        ours, expected = (fit_head(sums, *kind).probabilities(features) for sums in (total, pooled))
        np.testing.assert_allclose(ours, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("width", "classes"), [(12, 2), (12, 4), (150, 3)])
@pytest.mark.parametrize("shrinkage", [None, 0.01, 0.7])
def test_the_plain_head_is_scikit_learns_shrunk_discriminant(width, classes, shrinkage):
    features, labels, codes = cases(0, 100, width, classes)
    head = fit_head(summed(features, labels, codes, classes), shrinkage=shrinkage, calibrate=False)
    theirs = LinearDiscriminantAnalysis("lsqr", head.shrinkage).fit(features.astype(float), labels)
    np.testing.assert_allclose(head.probabilities(features), theirs.predict_proba(features.astype(float)), atol=1e-7)
    assert shrinkage in (None, head.shrinkage)


def test_the_ridge_head_is_scikit_learns_at_unit_length():
    features, labels, codes = cases(0)
    values, head = features.astype(float), fit_head(summed(features, labels, codes), "ridge", shrinkage=0.2)
    theirs = Ridge(len(labels) * values.var(0).mean() * 0.25).fit(values, np.eye(3)[labels])
    length = np.linalg.norm(theirs.coef_, axis=1) * values.var(0).mean() ** 0.5  # at a mean variance of 1
    np.testing.assert_allclose(values @ head.weight.T + head.bias, theirs.predict(values) / length, atol=1e-8)


def test_balancing_by_class_only_takes_the_prior_away():
    sums = summed(*cases(0))
    plain, balanced = (fit_head(sums, balance=name, calibrate=False) for name in ("none", "class"))
    np.testing.assert_allclose(plain.weight, balanced.weight)
    np.testing.assert_allclose(plain.bias - balanced.bias, np.log(sums.counts.sum(1)))


def test_balancing_by_cell_is_the_plain_head_of_data_with_equal_cells():
    """Every cell holds copies of one cloud around its own mean, so more copies change its size and nothing else."""
    rng = np.random.default_rng(0)
    cloud, means = rng.normal(size=(10, 5)), rng.normal(size=(2, 2, 5))

    def sums(copies):
        cells = [(label, code) for label in (0, 1) for code in (0, 1) for _ in range(copies[label][code])]
        return sum_batches([(cloud + means[cell], *(np.full(10, one) for one in cell)) for cell in cells], 2, 2)

    balanced = fit_head(sums([[9, 1], [2, 5]]), balance="cell", shrinkage=0.1, calibrate=False)
    expected = fit_head(sums([[1, 1], [1, 1]]), shrinkage=0.1, calibrate=False)
    np.testing.assert_allclose(balanced.probabilities(cloud), expected.probabilities(cloud), atol=1e-10)


def test_an_unknown_group_counts_at_its_share_and_an_empty_cell_not_at_all():
    values, labels = np.array([[0.0], [0], [0], [0], [0], [0], [4], [20], [7], [9]]), np.array([0] * 8 + [1] * 2)
    sums = sum_batches([(values, labels, np.array([0] * 6 + [1, -1, 1, 1]))], 2, 2)
    np.testing.assert_allclose(heads._balanced_by_cell(sums)[0].ravel(), [7 / 8 * 2 + 20 / 8, 8])


def test_the_penalty_is_that_of_least_cross_validation_error_on_the_cases():
    features, labels, codes = cases(3, 60, 30)
    centred, targets = features - features.mean(0, dtype=float), np.eye(3)[labels] - np.eye(3)[labels].mean(0)
    penalties, errors = centred.var(0).mean() * heads.PENALTIES, []
    for penalty in penalties:
        hat = centred @ np.linalg.solve(centred.T @ centred + 60 * penalty * np.eye(30), centred.T)
        errors.append(np.square(targets - hat @ targets).sum() / (60 - 1 - heads.CAUTION * np.trace(hat)) ** 2)
    assert 0 < np.argmin(errors) < len(errors) - 1
    assert heads._penalty(summed(features, labels, codes)) == pytest.approx(penalties[np.argmin(errors)])


@pytest.mark.parametrize("kind", HEADS)
def test_a_class_without_cases_gets_no_probability(kind):
    features, labels, codes = cases(0)
    scores = fit_head(summed(features, labels, codes, classes=4), *kind).probabilities(features)
    np.testing.assert_allclose(
        scores, np.c_[fit_head(summed(features, labels, codes), *kind).probabilities(features), np.zeros(300)]
    )


def test_sums_that_cannot_classify_are_refused():
    features, labels, codes = cases(0)
    with pytest.raises(UserError, match="fewer than two classes"):
        fit_head(summed(features, labels * 0, codes))
    with pytest.raises(UserError, match="the same features"):
        fit_head(summed(features * 0 + 0.1, labels, codes))


def test_a_second_block_counts_whatever_its_scale_and_a_constant_one_changes_nothing():
    features, labels, codes = cases(0)

    def scores(extra):
        both = np.c_[features, extra]
        return fit_head(summed(both, labels, codes), blocks=[12, 2]).probabilities(both)

    hint = np.eye(3)[labels][:, :2] + np.random.default_rng(1).normal(size=(300, 2)) / 5
    np.testing.assert_allclose(scores(hint), scores(hint / 1000), atol=1e-6)
    alone = fit_head(summed(features, labels, codes)).probabilities(features)
    assert (scores(hint).argmax(1) == labels).mean() > 0.98 > (alone.argmax(1) == labels).mean()
    np.testing.assert_allclose(scores(np.full((300, 2), 0.3)), alone, atol=0.03)


def test_a_cells_size_is_its_number_of_subjects():
    labels, codes, subjects = np.array([0, 0, 0, 1, 1, 1]), np.array([0, 0, 0, -1, -1, 0]), np.array([*"aaabcd"])
    assert in_large_cells(labels, codes, subjects, 2).tolist() == [False, False, False, True, True, False]
