"""Every quantity of an arm, on each seed and under each resample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.metrics import GROUP_METRICS
from fairtrial.evaluation.metrics.kinds import NEGATIVE, POSITIVE, AttributeMetric, GroupMetric
from fairtrial.evaluation.statistics.inference import ALPHA
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.statistics.resampled import Interval, Resampled, pseudo_values
from fairtrial.evaluation.statistics.resampling import Resampler, Tallies

KEPT_SEEDS, KEPT_DRAWS = 20, 256  # enough to tell what seeds share, to size a bias, and to pair two gaps

# What an attribute's metric read in each seed. The last axis has the observed value, the kept draws, and any folds.
Rates = list[list[np.ndarray]]


@dataclass(frozen=True)
class Measure:
    """One quantity of one arm."""

    values: Resampled
    calls: float = np.inf  # the fewest predictions that it is a share of on any seed, if it is such a share
    noise: np.ndarray | None = None  # [D]: the observed gap, and then those of truly equal groups
    rates: tuple[Rates, ...] = ()  # of each finding that it is a mean over
    extremes: Interval | None = None  # of a number for each case

    @property
    def within_noise(self) -> bool:
        """Whether the groups differ no more than truly equal ones do in 95% of resamples."""
        if self.noise is None or not len(chance := _defined(self.noise[1:])):
            return False
        return bool(self.noise[0] <= np.quantile(chance, 1 - ALPHA))


def measure(runs: Iterable[ModelOutput], resampler: Resampler, quantities: Iterable[Quantity]) -> dict[Key, Measure]:
    """The quantities that every run has a value for.

    Metrics are computed per seed and then averaged: scores are never pooled across seeds or folds.
    """
    totals = [_OverSeeds(quantity, resampler.resamples) for quantity in quantities if not quantity.undefined]
    runs, extremes = list(runs), None
    if resampler.classes == 1:  # a failed case may score 0, though none has yet
        extremes = (
            min(0, *(float(run.scores.min()) for run in runs)),
            max(0, *(float(run.scores.max()) for run in runs)),
        )
    for run in runs:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = _RunValues(resampler.tally(run), resampler.resamples)
            for total in totals:
                total.add(values.of(total.quantity))
    return {total.quantity.key: total.result(extremes) for total in totals if np.isfinite(total.by_seed).all()}


class _Drawn(NamedTuple):
    """One quantity of one run."""

    values: np.ndarray  # [D]
    # Where noise biases the value: [D], the observed gap and then those of truly equal groups; and the largest bias
    # that fits the data, with its sign.
    noise: np.ndarray | None = None
    worst_bias: float = 0.0
    calls: float = np.inf
    rates: list[np.ndarray] | None = None


@dataclass
class _OverSeeds:
    """One quantity, gathered over an arm's seeds. The draws, the noise and the worst bias are sums."""

    quantity: Quantity
    resamples: int
    by_seed: list[float] = field(default_factory=list)
    seed_draws: list[np.ndarray] = field(default_factory=list)
    by_fold: list[np.ndarray] = field(default_factory=list)
    rates: Rates = field(default_factory=list)
    draws: Any = 0
    noise: Any = None
    worst_bias: float = 0.0
    calls: float = np.inf

    def add(self, drawn: _Drawn) -> None:
        end = 1 + self.resamples
        observed, draws, without_fold = drawn.values[0], drawn.values[1:end], drawn.values[end:]
        self.by_seed.append(float(observed))
        self.draws = self.draws + draws
        self.calls = min(self.calls, drawn.calls)
        if len(self.seed_draws) < KEPT_SEEDS:
            self.seed_draws.append((draws[:KEPT_DRAWS] - observed).astype(np.float32))
        if len(without_fold):
            self.by_fold.append(pseudo_values(observed, without_fold))
        if drawn.noise is not None:
            self.noise = drawn.noise[:end] + (0 if self.noise is None else self.noise)
            self.worst_bias += drawn.worst_bias
        if drawn.rates:
            self.rates.append(drawn.rates)

    def result(self, extremes: Interval | None) -> Measure:
        metric, seeds, by_seed = self.quantity.metric, len(self.by_seed), np.array(self.by_seed)
        draws, bias, slack = self.draws / seeds, 0.0, None
        noise = None if self.noise is None else self.noise / seeds
        if noise is not None and len(chance := _defined(noise[1:])):
            sign = -metric.direction  # of the bias
            bias, worst = sign * float(chance.mean()), max(sign * self.worst_bias / seeds, 0)
            # Near a tie the resamples fold over, so their spread is too small on the side that the bias does not reach.
            folding = (worst + max(sign * (_mean(draws) - by_seed.mean()), 0)) / 2
            if isinstance(metric, GroupMetric):
                slack = (abs(bias), 0.0)
            else:
                slack = (worst, folding) if sign > 0 else (folding, worst)
        by_fold = np.array(self.by_fold) if self.by_fold else None
        values = Resampled(by_seed, draws, bias, slack, np.array(self.seed_draws), by_fold)
        rates = (self.rates,) if self.rates else ()
        return Measure(values, self.calls, noise if metric.if_equal else None, rates, extremes)


class _Read(NamedTuple):
    """An array that an attribute's metrics read."""

    observed: np.ndarray
    kept: np.ndarray  # as `Rates` has it
    tied: np.ndarray  # as close to a tie as the data allow
    equal: np.ndarray  # as if the groups were truly equal


class _RunValues:
    """The quantities of one run. What several of them need is computed once."""

    def __init__(self, tallies: Tallies, resamples: int) -> None:
        self.tallies, self.resamples = tallies, resamples
        self._computed: dict[Any, Any] = {}

    def of(self, quantity: Quantity) -> _Drawn:
        metric = quantity.metric
        if isinstance(metric, AttributeMetric):
            return self._across_groups(metric, quantity)
        assert isinstance(metric, GroupMetric)
        noise = self._level(metric.noise, quantity) if metric.noise else None
        calls = np.inf
        if metric.calls:
            calls = round(self._by_group(metric.calls)[np.ix_(quantity.groups, quantity.classes or [1], [0])].min())
        return _Drawn(self._level(metric.compute, quantity), noise, calls=calls)

    def _by_group(self, formula: Callable[[Tallies], np.ndarray]) -> np.ndarray:
        if formula not in self._computed:
            self._computed[formula] = formula(self.tallies)
        return self._computed[formula]

    def _level(self, formula: Any, quantity: Quantity) -> np.ndarray:
        """A group's mean over classes, or the difference of two groups' means."""
        if quantity.strata:
            return self._standardised(formula, quantity)
        means = []
        for group in quantity.groups:
            values = self._by_group(formula)[group]
            whole = not quantity.classes or not (quantity.is_contrast or quantity.key.finding)
            if quantity.metric.over_classes == "occurring" and whole:
                values = values[self.tallies.actual[group, :, 0] + self.tallies.predicted[group, :, 0] > 0]
            elif quantity.classes and len(quantity.classes) < len(values):
                values = values[list(quantity.classes)]
            means.append(values[0] if len(values) == 1 else values.mean(axis=0))
        return means[0] - means[1] if quantity.is_contrast else means[0]

    def _standardised(self, formula: Any, quantity: Quantity) -> np.ndarray:
        """The strata's contrasts, weighted by their share of the cases that the metric uses, anew in each resample."""
        tallies, metric, (first, second) = self.tallies, quantity.metric, np.array(quantity.strata).T
        assert isinstance(metric, GroupMetric)
        values, used = self._by_group(formula), tallies.cases
        if metric.calls:
            used = tallies.scored(self._by_group(metric.calls))
        elif metric.cells in (POSITIVE, NEGATIVE):
            used = tallies.scored(tallies.actual if metric.cells == POSITIVE else tallies.others)
        contrasts = values[first] - values[second]  # [stratum, class, D]
        weights = np.where(np.isnan(contrasts), 0, used[first] + used[second])
        by_class = np.nansum(weights * contrasts, axis=0) / weights.sum(axis=0)
        return by_class[list(quantity.classes or range(len(by_class)))].mean(axis=0)

    def _across_groups(self, metric: AttributeMetric, quantity: Quantity) -> _Drawn:
        scopes = [(name, quantity.groups, quantity.classes) for name in metric.reads]
        for scope in scopes:
            if scope not in self._computed:
                self._computed[scope] = self._read(*scope)
        observed, kept, tied, equal = zip(*(self._computed[scope] for scope in scopes), strict=True)

        def computed(arrays: Iterable[np.ndarray]) -> np.ndarray:
            values = metric.compute(*arrays)
            return values if values.ndim == 1 else values.mean(axis=0)

        values, chance = computed(observed), computed(equal)
        if metric.if_equal == "auc":  # its gap is its shortfall from the overall AUC
            noise = equal[0][0] - chance
            noise[0] = observed[0][0, 0] - values[0]
        else:
            noise = -metric.direction * chance
            noise[0] = values[0]
        return _Drawn(values, noise, _mean(_noise(computed(tied))[1:]), rates=list(kept))

    def _read(self, name: str, groups: tuple[int, ...], classes: tuple[int, ...] | None) -> _Read:
        def taken(metric: str, rows: Iterable[int], binary: list[int]) -> np.ndarray:
            return self._by_group(GROUP_METRICS[metric].compute)[np.ix_(list(rows), classes or binary)]

        if name == "aucs":
            observed = taken("auc", [0, *groups], [0]).mean(axis=1)
        elif name == "recalls":
            observed = np.concatenate(taken("balanced_accuracy", groups, [0, 1]))
        else:
            observed = taken(name, groups, [0])
        first = observed[..., : 1 + min(self.resamples, KEPT_DRAWS)]
        kept = np.concatenate([first, observed[..., 1 + self.resamples :]], axis=-1, dtype=np.float32)
        overall = observed[0, 0] if name == "aucs" else 0  # equal groups each have the overall AUC
        return _Read(observed, kept, _tied(first), _noise(observed) + overall)


def _noise(values: np.ndarray) -> np.ndarray:
    """Resampled minus observed: what groups that are truly equal would show."""
    return values - values[..., :1]


def _tied(values: np.ndarray) -> np.ndarray:
    """[group, ..., D], with the observed values drawn together as far as their standard errors allow.

    Noise biases a largest or smallest value most where there is a tie, so this is the worst case that fits the data.
    """
    offsets = _noise(values)
    errors = np.sqrt(np.nansum(offsets**2, axis=-1) / np.isfinite(offsets).sum(axis=-1))
    order = values[..., 0].argsort(axis=0)
    ranked, errors = (np.take_along_axis(one, order, axis=0) for one in (values[..., 0], errors))
    steps = np.maximum(np.diff(ranked, axis=0) - errors[1:] - errors[:-1], 0)
    closer = np.concatenate([np.zeros_like(ranked[:1]), steps.cumsum(axis=0)])
    closer += ranked.mean(axis=0) - closer.mean(axis=0)
    return np.take_along_axis(closer, order.argsort(axis=0), axis=0)[..., None] + offsets


def _defined(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _mean(values: np.ndarray) -> float:
    defined = _defined(values)
    return float(defined.mean()) if len(defined) else 0.0
