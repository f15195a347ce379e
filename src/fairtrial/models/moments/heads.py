"""Linear heads from the totals alone. K is the number of classes, and D that of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, special

from fairtrial.config.errors import UserError
from fairtrial.models.moments import calibration
from fairtrial.models.moments.sums import Sums

PENALTIES = np.logspace(-4, 3, 71)  # as multiples of the features' mean variance
# Each fitted dimension counts so many times in cross-validation (Kim and Gu 2004). At 1 it now and then chooses a
# head that fits a small sample exactly.
CAUTION = 1.4


@dataclass(frozen=True)
class LinearHead:
    weight: np.ndarray  # (K, D)
    bias: np.ndarray  # -inf for a class that no case had
    shrinkage: float

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return special.softmax(features @ self.weight.T + self.bias, axis=1)

    def tensors(self) -> dict[str, np.ndarray]:
        return {"weight": self.weight, "bias": self.bias, "shrinkage": np.array([self.shrinkage])}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        return cls(tensors["weight"], tensors["bias"], float(tensors["shrinkage"][0]))


def fit_head(
    sums: Sums,
    head: str = "discriminant",
    balance: str = "none",
    shrinkage: float | None = None,
    blocks: Sequence[int] = (),
    *,
    calibrate: bool = True,
) -> LinearHead:
    """`blocks` are the widths of features from different encoders. Each block is scaled to the same mean variance."""
    present = sums.counts.sum(1) > 0
    if present.sum() < 2:
        raise UserError("the sums hold cases of fewer than two classes, so they cannot tell classes apart")
    scale = _block_scales(sums, blocks or [len(sums.gram)])
    scaled = Sums(sums.gram * np.outer(scale, scale), sums.features[present] * scale, sums.counts[present])
    weight, bias = np.zeros((len(present), len(scale))), np.full(len(present), -np.inf)
    fitted = _ridge(scaled, shrinkage) if head == "ridge" else _discriminant(scaled, balance, shrinkage, calibrate)
    weight[present], bias[present] = fitted.weight * scale, fitted.bias
    return LinearHead(weight, bias, fitted.shrinkage)


def _block_scales(sums: Sums, blocks: Sequence[int]) -> np.ndarray:
    squares = np.diag(sums.gram) / sums.counts.sum()
    variances = squares - _mean(sums) ** 2
    scales = []
    for own in np.split(np.arange(len(squares)), np.cumsum(blocks)[:-1]):
        varies = variances[own].mean() > 1e-10 * squares[own].mean()  # what is less is rounding
        scales.append(np.full(len(own), variances[own].mean() ** -0.5 if varies else 0))
    if not np.any(scale := np.concatenate(scales)):
        raise UserError("every case has the same features, so they cannot tell classes apart")
    return scale


def _mean(sums: Sums) -> np.ndarray:
    return sums.features.sum((0, 1)) / sums.counts.sum()


def _discriminant(sums: Sums, balance: str, shrinkage: float | None, calibrate: bool) -> LinearHead:
    """w_k = S^-1 m_k, with S = (1 - shrinkage) C + shrinkage x (C's mean variance) x I, as in scikit-learn."""
    means, covariance = _balanced_by_cell(sums) if balance == "cell" else _pooled(sums)
    variance = max(np.trace(covariance) / len(covariance), 1e-6)  # it is 0 if each class has one case
    if shrinkage is None:
        penalty = _penalty(sums)
        shrinkage = penalty / (penalty + variance)  # C + penalty x I is then a multiple of S
    shrunk = (1 - shrinkage) * covariance + shrinkage * variance * np.eye(len(covariance))
    centre = _mean(sums)  # this changes no probability, and keeps the logits small
    weight = linalg.solve(shrunk, (means - centre).T, assume_a="pos").T
    counts = sums.counts.sum(1)
    prior = counts if balance == "none" else np.ones_like(counts)
    bias = np.log(prior) - (weight * (means + centre)).sum(1) / 2
    if not calibrate:
        return LinearHead(weight, bias, shrinkage)
    class_means, within = _pooled(sums)
    seen = calibration.Logits(class_means @ weight.T + bias, weight @ within @ weight.T)
    unseen = calibration.of_new_cases(seen, counts, covariance, shrinkage, shrinkage * variance)
    factor = calibration.factor(unseen, counts, prior / prior.sum())
    return LinearHead(factor * weight, factor * bias, shrinkage)


def _pooled(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean, and the covariance within classes."""
    totals = sums.features.sum(1)
    means = totals / sums.counts.sum(1, keepdims=True)
    return means, (sums.gram - totals.T @ means) / sums.counts.sum()


def _balanced_by_cell(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """The same, as if the groups of each class were equally large.

    A direction in which groups differ then counts as noise within the classes, and the head turns away from it.
    """
    cell_means = sums.features / np.maximum(sums.counts, 1)[..., None]  # (K, groups + 1, D)
    # Unknown is no group: its cases count at their share of the class, and the groups that have cases divide the rest.
    unknown, filled = sums.counts[:, -1:] / sums.counts.sum(1, keepdims=True), sums.counts[:, :-1] > 0
    shares = np.hstack([(1 - unknown) * filled / np.maximum(filled.sum(1, keepdims=True), 1), unknown])
    means = (shares[..., None] * cell_means).sum(1)
    width = len(sums.gram)
    within = (sums.gram - sums.features.reshape(-1, width).T @ cell_means.reshape(-1, width)) / sums.counts.sum()
    spread = ((cell_means - means[:, None]) * np.sqrt(shares / len(means))[..., None]).reshape(-1, width)
    return means, within + spread.T @ spread


def _regression(sums: Sums) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The covariance of the features, (D, D); theirs with each class's indicator, (D, K); and the classes' shares."""
    count, centre = sums.counts.sum(), _mean(sums)
    shares = sums.counts.sum(1) / count
    return (
        sums.gram / count - np.outer(centre, centre),
        sums.features.sum(1).T / count - np.outer(centre, shares),
        shares,
    )


def _penalty(sums: Sums) -> float:
    """The ridge penalty of least generalised cross-validation error, which needs the totals alone.

    Ridge regression on the classes' indicators finds the same directions as a discriminant of C + penalty x I.
    """
    covariance, with_classes, shares = _regression(sums)
    variances, axes = linalg.eigh(covariance, driver="evd")
    variances, explained = variances.clip(0), np.square(axes.T @ with_classes).sum(1)
    penalties = variances.mean() * PENALTIES[:, None]
    residual = shares @ (1 - shares) - (explained * (variances + 2 * penalties) / (variances + penalties) ** 2).sum(1)
    left = 1 - (1 + CAUTION * (variances / (variances + penalties)).sum(1)) / sums.counts.sum()
    errors = np.where(left > 0, residual / np.maximum(left, 1e-9) ** 2, np.inf)
    return float(penalties[np.argmin(errors) if np.isfinite(errors).any() else -1, 0])


def _ridge(sums: Sums, shrinkage: float | None) -> LinearHead:
    """As in Fed3R, each class's weights get unit length. Their softmax ranks cases, and is no probability."""
    covariance, with_classes, shares = _regression(sums)
    variance = np.trace(covariance) / len(covariance)
    penalty = _penalty(sums) if shrinkage is None else variance * shrinkage / max(1 - shrinkage, 1e-9)
    weight = linalg.solve(covariance + penalty * np.eye(len(covariance)), with_classes, assume_a="pos").T
    length = np.maximum(np.linalg.norm(weight, axis=1), 1e-12)
    return LinearHead(
        weight / length[:, None], (shares - weight @ _mean(sums)) / length, penalty / (penalty + variance)
    )
