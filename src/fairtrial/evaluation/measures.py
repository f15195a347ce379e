"""Every quantity of an arm, on each seed and under each resample."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fairtrial import formulas
from fairtrial.evaluation import metrics
from fairtrial.evaluation.inference import ALPHA, Series
from fairtrial.evaluation.predictions import ModelOutput
from fairtrial.evaluation.quantities import Key, Quantity
from fairtrial.evaluation.resampling import Resampler, Tallies

# Each is [D]. The second, where noise biases the value, holds the observed gap and then those of truly equal groups.
Drawn = tuple[np.ndarray, np.ndarray | None]


@dataclass(frozen=True)
class Measures:
    series: dict[Key, Series]  # of the defined quantities
    within_noise: set[Key]  # gaps no larger than those of 95% of resamples of truly equal groups


def measure(runs: Iterable[ModelOutput], resampler: Resampler, quantities: Iterable[Quantity]) -> Measures:
    """Metrics are computed per model and then averaged: scores are never pooled across seeds."""
    defined = [quantity for quantity in quantities if not quantity.undefined]
    observed = []
    totals: dict[Key, np.ndarray] = {}
    noises: dict[Key, np.ndarray] = {}
    for run in runs:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = _Values(resampler.tally(run))
            drawn = [values.of(quantity) for quantity in defined]
        observed.append([value[0] for value, _ in drawn])
        for quantity, (value, noise) in zip(defined, drawn, strict=True):
            totals[quantity.key] = totals.get(quantity.key, 0) + value[1:]
            if noise is not None:
                noises[quantity.key] = noises.get(quantity.key, 0) + noise
    series, within_noise, seeds = {}, set(), len(observed)
    for quantity, by_seed in zip(defined, np.array(observed).T, strict=True):
        key, bias = quantity.key, 0.0
        if key in noises:
            gap, chance = noises[key][0] / seeds, noises[key][1:] / seeds
            if len(chance := chance[~np.isnan(chance)]):
                bias = -metrics.DEFINITIONS[key.metric].direction * float(chance.mean())
                if quantity.is_gap and gap <= np.quantile(chance, 1 - ALPHA):
                    within_noise.add(key)
        series[key] = Series(by_seed, totals[key] / seeds, bias)
    return Measures(series, within_noise)


class _Values:
    """The quantities of one run."""

    def __init__(self, tallies: Tallies) -> None:
        self.by_group = metrics.by_group(tallies)
        predicted = tallies.hits[..., 0] + tallies.false_alarms[..., 0]
        self.occurring = formulas.counts_for_f1(tallies.actual[..., 0], predicted)
        self.by_attribute: dict[str, dict[str, Drawn]] = {}

    def of(self, quantity: Quantity) -> Drawn:
        metric, attribute, _ = quantity.key
        if quantity.is_gap:
            if attribute not in self.by_attribute:  # all its metrics share their groups and classes
                self.by_attribute[attribute] = self._gaps(quantity)
            return self.by_attribute[attribute][metric]
        return self._level(metric, quantity), self._level("ece_noise", quantity) if metric == "ece" else None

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
        rates = [self.by_group[name][np.ix_(groups, classes)] for name in ("tpr", "fpr", "positive_rate")]
        values, chance = metrics.gaps(*rates), metrics.gaps(*map(metrics.noise, rates))
        found: dict[str, Drawn] = {name: (value, np.r_[value[0], chance[name][1:]]) for name, value in values.items()}
        aucs = self.by_group["auc"][np.ix_([0, *groups], classes)].mean(axis=1)
        equal = aucs[0, 0] + metrics.noise(aucs)
        by_chance = metrics.auc_summaries(equal[0], equal[1:])
        for name, value in metrics.auc_summaries(aucs[0], aucs[1:]).items():
            found[name] = value, np.r_[aucs[0, 0] - value[0], (equal[0] - by_chance[name])[1:]]  # shortfall from AUC
        return found
