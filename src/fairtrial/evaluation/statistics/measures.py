"""Every quantity of an arm, on each seed and under each resample."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.statistics import metrics, ranking
from fairtrial.evaluation.statistics.inference import ALPHA, Series
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.statistics.resampling import Resampler, Tallies

KEPT_SEEDS, KEPT_DRAWS = 20, 256  # enough to tell what seeds share, and to size a bias


class Drawn(NamedTuple):
    values: np.ndarray  # [D]
    # Where noise biases the value: [D], the observed gap and then those of truly equal groups; and the largest bias
    # that fits the data, with its sign.
    noise: np.ndarray | None = None
    worst_bias: float = 0.0


@dataclass(frozen=True)
class Measures:
    series: dict[Key, Series]  # of the quantities that every run has a value for
    within_noise: set[Key]  # gaps no larger than those of 95% of resamples of truly equal groups
    called: dict[Key, int] = field(default_factory=dict)  # the fewest cases that a predictive value rests on


@dataclass
class _Totals:
    """One quantity, gathered over an arm's seeds."""

    resamples: int
    by_seed: list[float] = field(default_factory=list)
    seed_draws: list[np.ndarray] = field(default_factory=list)
    by_fold: list[np.ndarray] = field(default_factory=list)
    draws: Any = 0
    noise: Any = None
    worst_bias: float = 0.0

    def add(self, drawn: Drawn) -> None:
        observed, draws, without = np.split(drawn.values, [1, 1 + self.resamples])
        self.by_seed.append(float(observed[0]))
        self.draws = self.draws + draws
        if len(self.seed_draws) < KEPT_SEEDS:
            self.seed_draws.append((draws[:KEPT_DRAWS] - observed).astype(np.float32))
        if folds := len(without):
            self.by_fold.append(folds * observed - (folds - 1) * without)
        if drawn.noise is not None:
            self.noise = drawn.noise[: 1 + self.resamples] + (0 if self.noise is None else self.noise)
            self.worst_bias += drawn.worst_bias

    def series(self, metric: str) -> Series:
        seeds, by_seed = len(self.by_seed), np.array(self.by_seed)
        draws, bias, slack = self.draws / seeds, 0.0, None
        if len(chance := self.chance()):
            sign = -metrics.DEFINITIONS[metric].direction  # of the bias
            bias, worst = sign * float(chance.mean()), max(sign * self.worst_bias / seeds, 0)
            # Near a tie the resamples fold over, so their spread is too small on the side that the bias does not reach.
            folding = (worst + max(sign * (_mean(draws) - by_seed.mean()), 0)) / 2
            slack = (abs(bias), 0.0) if metric == "ece" else (worst, folding) if sign > 0 else (folding, worst)
        by_fold = np.array(self.by_fold) if self.by_fold else None
        return Series(by_seed, draws, bias, slack, np.array(self.seed_draws), by_fold)

    def chance(self) -> np.ndarray:
        """The gap of truly equal groups, in each resample."""
        chance = np.empty(0) if self.noise is None else self.noise[1:] / len(self.by_seed)
        return chance[~np.isnan(chance)]

    def within_noise(self) -> bool:
        chance = self.chance()
        return bool(len(chance) and self.noise[0] / len(self.by_seed) <= np.quantile(chance, 1 - ALPHA))


def _mean(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else 0.0


def measure(runs: Iterable[ModelOutput], resampler: Resampler, quantities: Iterable[Quantity]) -> Measures:
    """Metrics are computed per seed and then averaged: scores are never pooled across seeds or folds."""
    totals = {quantity: _Totals(resampler.resamples) for quantity in quantities if not quantity.undefined}
    called: dict[Key, int] = {}
    for run in runs:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = _Values(resampler.tally(run), min(resampler.resamples, KEPT_DRAWS))
            for quantity, total in totals.items():
                total.add(values.of(quantity))
                if (key := quantity.key).metric in ("ppv", "npv"):
                    called[key] = min(values.called(quantity), called.get(key, quantity.cases))
    defined = {quantity: total for quantity, total in totals.items() if not np.isnan(total.by_seed).any()}
    series = {quantity.key: total.series(quantity.key.metric) for quantity, total in defined.items()}
    quiet = {
        quantity.key
        for quantity, total in defined.items()
        if quantity.is_gap and quantity.key.metric != "worst_cell" and total.within_noise()
    }
    return Measures(series, quiet, called)


class _Values:
    """The quantities of one run."""

    def __init__(self, tallies: Tallies, kept_draws: int) -> None:
        self.by_group, self.kept_draws = metrics.by_group(tallies), kept_draws
        self.predicted = tallies.hits[..., 0] + tallies.false_alarms[..., 0]
        self.occurring = ranking.counts_for_f1(tallies.actual[..., 0], self.predicted)
        self.gaps: dict[Any, dict[str, Drawn]] = {}

    def of(self, quantity: Quantity) -> Drawn:
        metric = quantity.key.metric
        if quantity.is_gap:
            if (compared := (quantity.groups, quantity.classes)) not in self.gaps:
                self.gaps[compared] = self._gaps(quantity)
            return self.gaps[compared][metric]
        return Drawn(self._level(metric, quantity), self._level("ece_noise", quantity) if metric == "ece" else None)

    def called(self, quantity: Quantity) -> int:
        predicted = self.predicted[list(quantity.groups)]
        if quantity.key.metric == "npv":
            predicted = predicted.sum(axis=1, keepdims=True) - predicted
        return round(predicted[:, list(quantity.classes or [1])].min())

    def _level(self, metric: str, quantity: Quantity) -> np.ndarray:
        means = []
        for group in quantity.groups:
            values = self.by_group[metric][group]
            if metric == "macro_f1" and not (quantity.is_contrast and quantity.classes):
                values = values[self.occurring[group]]
            elif quantity.classes and len(quantity.classes) < len(values):
                values = values[list(quantity.classes)]
            means.append(values[0] if len(values) == 1 else values.mean(axis=0))
        return means[0] - means[1] if quantity.is_contrast else means[0]

    def _gaps(self, quantity: Quantity) -> dict[str, Drawn]:
        groups, classes = list(quantity.groups), list(quantity.classes or [0])
        parts = [self.by_group[name][np.ix_(groups, classes)] for name in ("tpr", "fpr", "positive_rate")]
        recalls = self.by_group["balanced_accuracy"][np.ix_(groups, list(quantity.classes or [0, 1]))]
        parts += [self.by_group["auc"][np.ix_([0, *groups], classes)].mean(axis=1), np.concatenate(recalls)]
        values = _summaries(*parts)
        tied = _summaries(*(metrics.tied(part[..., : 1 + self.kept_draws]) for part in parts))
        equal = [metrics.noise(part) for part in parts]
        equal[3] += parts[3][0, 0]  # every group has the overall AUC
        chance, found = _summaries(*equal), {}
        for name, value in values.items():
            if name in ("worst_auc", "es_auc"):  # their gap is the shortfall from AUC
                noise = np.r_[parts[3][0, 0] - value[0], (equal[3][0] - chance[name])[1:]]
            else:
                noise = np.r_[value[0], -metrics.DEFINITIONS[name].direction * chance[name][1:]]
            found[name] = Drawn(value, noise, _mean(metrics.noise(tied[name])[1:]))
        return found


def _summaries(
    tpr: np.ndarray, fpr: np.ndarray, positive_rate: np.ndarray, aucs: np.ndarray, recalls: np.ndarray
) -> dict[str, np.ndarray]:
    """Every per-attribute metric. `aucs` is [1 + group, D] with everyone first, and `recalls` is [cell, D]."""
    gaps = metrics.gaps(tpr, fpr, positive_rate)
    return gaps | metrics.auc_summaries(aucs[0], aucs[1:]) | {"worst_cell": recalls.min(axis=0)}
