"""Paired bounds on the difference of two gaps, or of two worst groups. See docs/statistics.md.

Such a metric is the largest of some linear pieces, F(x) = max of w.x. If w is the largest piece at x, then
F(x) - F(y) <= w.(x - y), which is a paired difference with no bias. That piece is not known, so the bound is the
highest among the pieces that no other clearly beats (Berger and Boos).
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from fairtrial.evaluation.metrics.kinds import AttributeMetric
from fairtrial.evaluation.statistics.gains import SURE, Ends
from fairtrial.evaluation.statistics.inference import ALPHA
from fairtrial.evaluation.statistics.measures import Measure, Rates
from fairtrial.evaluation.statistics.quantities import Quantity
from fairtrial.evaluation.statistics.resampled import Resampled, mean_of, pseudo_values
from fairtrial.evaluation.statistics.variances import Runs

MOST_GROUPS = 12  # the pieces grow as their square


def paired_ends(arm: Measure, control: Measure, quantity: Quantity, runs: Runs, scale: float) -> Ends:
    """Of `scale` x the control's loss, less the arm's."""
    metric, values = quantity.metric, arm.values
    assert isinstance(metric, AttributeMetric) and values.seed_draws is not None
    if len(quantity.members) > MOST_GROUPS:
        return lambda alpha: (-np.inf, np.inf)
    draws = values.seed_draws.shape[1]
    least_error = quantity.effect(values, runs).room or (1,)
    chooser = _Chooser(draws, least_error[0] * metric.leverage / quantity.sample_size)
    pairs = []
    for ours, theirs in zip(arm.rates, control.rates, strict=True):
        near = [np.mean(arrays, axis=0)[..., :1] for arrays in zip(*theirs, strict=True)]
        pairs.append((_pieces(metric.pieces, ours, near), scale * _pieces(metric.pieces, theirs, near)))

    def bound(ordered: list[tuple[np.ndarray, np.ndarray]]) -> Callable[[float], float]:
        differences, terms, excesses = zip(*(chooser.difference(*pair) for pair in ordered), strict=True)
        effect, largest = quantity.effect(mean_of(differences), runs), max(terms, key=abs) / len(ordered)
        excess = float(np.mean(excesses))
        return lambda alpha: effect.high_end_of_sum(largest, alpha) + excess

    loss, gain = bound(pairs), bound([pair[::-1] for pair in pairs])
    return lambda alpha: (-loss(alpha), gain(alpha))


def _pieces(formula: Callable[..., list[np.ndarray]], rates: Rates, near: list[np.ndarray]) -> np.ndarray:
    """[seed, piece, term, draw]"""
    return np.array([formula(*arrays, near=near) for arrays in rates])


class _Chooser:
    def __init__(self, draws: int, least_error: float) -> None:
        self.draws, self.least_error = draws, least_error  # a cell without a miss has no variance over resamples

    def difference(self, first: np.ndarray, second: np.ndarray) -> tuple[Resampled, float, float]:
        """The w.(first - second) with the highest bound, its largest term, and an excess.

        That is what seeds with other largest pieces add to F(first).
        """
        terms, observed = np.arange(first.shape[2]), first[..., 0].mean(axis=0)
        shortfall = first[:, observed.argmax(axis=0), terms][:, None] - first
        error = np.hypot(self._error(shortfall), self.least_error)
        may_be_largest = shortfall[..., 0].mean(axis=0) <= ndtri(1 - SURE) * error
        difference = first - second
        # The terms' errors add in squares, so each counts for less in their mean.
        high = difference[..., 0].mean(axis=0) + ndtri(1 - ALPHA) * self._error(difference) / len(terms) ** 0.5
        by_term = difference[:, np.where(may_be_largest, high, -np.inf).argmax(axis=0), terms]
        chosen, largest = by_term.mean(axis=1, dtype=float), max(by_term[..., 0].mean(axis=0), key=abs) / len(terms)
        by_seed, draws, without_fold = chosen[:, :1], chosen[:, 1 : 1 + self.draws], chosen[:, 1 + self.draws :]
        by_fold = pseudo_values(by_seed, without_fold) if without_fold.size else None
        excess = first[..., 0].max(axis=1).mean() - observed.max(axis=0).mean()
        values = Resampled(by_seed[:, 0], draws.mean(axis=0), 0, None, draws - by_seed, by_fold)
        return values, float(largest), max(float(excess), 0)

    def _error(self, values: np.ndarray) -> np.ndarray:
        """[piece, term], roughly: it only serves to choose."""
        mean = values.mean(axis=0)
        over_subjects = np.square(np.nan_to_num(mean[..., 1 : 1 + self.draws] - mean[..., :1])).mean(axis=-1)
        return np.sqrt(over_subjects + values[..., 0].var(axis=0) / max(len(values) - 1, 1))
