"""Calibrate a discriminant from the totals alone, by one factor on its logits. K is the number of classes.

The factor changes no call and, with two classes, no rank.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

DRAWS = 10_000  # of simulated cases, over all classes
# The degrees of freedom of Student's t. Real logits have heavier tails than a Gaussian's, which the sums cannot show.
# This value was chosen on validation cases of blood cells, skin lesions and chest films.
TAILS = 4
LEAST_SPREAD = 0.01  # of the scaled logits. With less, rounding would tie the scores of a head that has learnt nothing


class Logits(NamedTuple):
    """How the logits of each class's cases are distributed."""

    means: np.ndarray  # (true class, K)
    covariance: np.ndarray  # (K, K), within classes


def of_new_cases(seen: Logits, counts: np.ndarray, covariance: np.ndarray, shrinkage: float, ridge: float) -> Logits:
    """What the training cases' logits would be, had each been left out of the fit.

    The head was solved with S = (1 - shrinkage) x covariance + ridge x I. This is the leave-one-out formula of a linear
    discriminant. The sums hold no single case, so each gets the mean distance, as in generalised cross-validation.
    """
    variances = linalg.eigvalsh(covariance).clip(0)
    cases = counts.sum()
    unbiased = cases / max(cases - len(counts), 1)
    distance = unbiased * np.sum(variances / ((1 - shrinkage) * variances + ridge))  # squared, from its class's mean
    kept = max(1 - (1 - shrinkage) * distance / cases, 1e-6)  # 1 less a case's leverage on S
    # A case drew its own class's mean towards itself, and made the head turn away from its own noise.
    return Logits(seen.means - np.diag(distance / counts / kept), seen.covariance * unbiased / kept**2)


def factor(logits: Logits, counts: np.ndarray, shares: np.ndarray) -> float:
    """The factor of least log loss on simulated cases, whose classes have these shares. It never sharpens a score."""
    simulated = _simulated(logits)
    # Platt's targets: n cases cannot show that a mistake is rarer than about 1 in n, however far apart the classes lie.
    doubt = 1 / (counts[:, None] + 2)
    targets = np.where(np.eye(len(counts)), 1 - doubt, doubt / (len(counts) - 1))[:, None]

    def slope(scale: float) -> float:
        """Of the log loss, which is convex."""
        errors = special.softmax(scale * simulated, axis=2) - targets
        return float(shares @ (errors * simulated).sum(2).mean(1))

    if slope(1) <= 0:
        return 1
    least = LEAST_SPREAD / max(float(simulated.std(2).mean()), LEAST_SPREAD)
    return least if slope(least) >= 0 else float(optimize.brentq(slope, least, 1, xtol=1e-8 * least))


def _simulated(logits: Logits) -> np.ndarray:
    """(true class, case, K). `RandomState` draws the same numbers in every version of NumPy."""
    classes, random = len(logits.means), np.random.RandomState(0)
    shape = (classes, max(DRAWS // classes, 1))
    variances, axes = linalg.eigh(logits.covariance)
    root = axes * np.sqrt(variances.clip(0)) @ axes.T  # the symmetric one, which rounding cannot turn about
    spread = np.sqrt((TAILS - 2) / random.chisquare(TAILS, (*shape, 1)))  # its square has a mean of 1
    return logits.means[:, None] + spread * random.standard_normal((*shape, classes)) @ root
