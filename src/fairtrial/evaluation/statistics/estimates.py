"""One arm's own value of each quantity, with its interval."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import nan

import numpy as np

from fairtrial.config.remarks import Remark, distinct, marked
from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.metrics.kinds import GroupMetric
from fairtrial.evaluation.statistics.gains import Ends, Gain
from fairtrial.evaluation.statistics.inference import ALPHA, Effect, contrast_interval
from fairtrial.evaluation.statistics.measures import Measure
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.statistics.resampled import Interval, Resampled
from fairtrial.evaluation.statistics.variances import Noise, Runs
from fairtrial.evaluation.warnings import Caution


@dataclass(frozen=True)
class Estimate:
    """What cannot be computed is NaN, and the notes say why."""

    notes: tuple[Remark, ...]
    value: float = nan
    noise_floor: float = nan
    low: float = nan
    high: float = nan
    p: float = nan  # of a contrast, against 0


def lost_draws(values: Resampled) -> str:
    return f"undefined in {values.lost_draws:,} resamples" if values.lost_draws else ""


@dataclass(eq=False)
class MeasuredArm:
    """An arm's runs under the resamples that all arms of a condition share."""

    name: str
    quantities: Mapping[Key, Quantity]
    outputs: dict[str, dict[str, ModelOutput]] = field(default_factory=dict)  # by finding and seed
    measures: dict[Key, Measure] = field(default_factory=dict)
    # Many rows ask for each of these.
    _narrowed: dict[Key, Quantity] = field(default_factory=dict)
    _effects: dict[Key, Effect] = field(default_factory=dict)
    _ends: dict[Key, Ends | None] = field(default_factory=dict)
    _runs: dict[tuple[str, str], Runs] = field(default_factory=dict)

    @property
    def seeds(self) -> list[str]:
        return list(next(iter(self.outputs.values())))

    def runs_of(self, finding: str) -> list[list[ModelOutput]]:
        """Each seed's outputs behind a finding: its own, or all, for a class or for their mean."""
        own = [self.outputs[finding]] if finding in self.outputs else list(self.outputs.values())
        return [[runs[seed] for runs in own] for seed in self.seeds]

    @cached_property
    def originals(self) -> list[int]:
        """For each seed, the first that has the same outputs."""
        first: dict[int, int] = {}
        digests = [
            hash(tuple(array.tobytes() for runs in self.outputs.values() for array in _arrays(runs[seed])))
            for seed in self.seeds
        ]
        return [first.setdefault(digest, place) for place, digest in enumerate(digests)]

    def runs(self, finding: str, control: "MeasuredArm | None" = None) -> Runs:
        """Of this arm alone, or paired with a control. Identical runs count once."""
        if (place := (finding, control.name if control else "")) not in self._runs:
            pairs = list(zip(self.originals, (control or self).originals, strict=True))
            kept, share = tuple(sorted({pairs.index(pair) for pair in pairs})), 1.0
            # Ranks tell best how much the models learnt by chance: a call changes by a whole step or not at all.
            for key in (Key(metric, finding=finding) for metric in ("auc", "mean", "accuracy")):
                if key in self.measures and key in (control or self).measures:
                    values = self.values(key) - control.values(key) if control else self.values(key)
                    share = Noise(values, self.quantities[key].sample_size, kept).learnt_share
                    break
            self._runs[place] = Runs(kept, share)
        return self._runs[place]

    def values(self, key: Key) -> Resampled:
        return self.measures[key].values

    def quantity(self, key: Key) -> Quantity:
        if key not in self._narrowed:
            self._narrowed[key] = self.narrowed(self.quantities[key])
        return self._narrowed[key]

    def narrowed(self, quantity: Quantity) -> Quantity:
        """The quantity, as far as this arm's own predictions define it."""
        if quantity.undefined:
            return quantity
        if (found := self.measures.get(quantity.key)) is None:
            on_calls = isinstance(quantity.metric, GroupMetric) and quantity.metric.calls
            lack = "makes no such prediction" if on_calls else f"has cases that give no {quantity.metric.name}"
            return replace(quantity, undefined=Remark.note(f"on some seed, {marked('arm', self.name)} {lack}"))
        if found.extremes:
            ends = [*found.extremes, *(quantity.extremes or ())]
            return replace(quantity, extremes=(min(ends), max(ends)))
        if found.calls == np.inf:
            return quantity
        # A predictive value is a share of the calls, however few positives there are among them.
        calls = min(found.calls, quantity.calls)
        quantity = replace(
            quantity, calls=calls, effective=quantity.effective if quantity.strata else calls * quantity.per_case
        )
        if calls >= quantity.smallest:
            return quantity
        return replace(
            quantity, smallest=int(calls), cell=f"{marked('arm', self.name)} makes only {calls} such predictions"
        )

    def estimate(self, key: Key) -> Estimate:
        quantity = self.quantity(key)
        if quantity.undefined:
            return Estimate((quantity.undefined,))
        values = self.values(key)
        value, floor = values.value, abs(values.bias) or nan
        if quantity.too_small:
            return Estimate((quantity.too_small,), value, floor)
        if (ends := self.ends(key)) is None:
            return Estimate((Remark.note("no interval: the value is the same in every resample"),), value, floor)
        quiet = Remark(Caution.WITHIN_NOISE, Caution.WITHIN_NOISE.value) if self.within_noise(key) else None
        notes = distinct([quiet, self.cancelling(key), lost_draws(values), quantity.uneven])
        return Estimate(notes, value, floor, *ends(ALPHA), Gain(value, ends).p if quantity.is_contrast else nan)

    def within_noise(self, key: Key) -> bool:
        """Whether chance could explain how far an attribute's groups differ."""
        if not self.is_one_contrast(key):
            return self.measures[key].within_noise
        ends = self.ends(key)
        return ends is None or ends(ALPHA)[0] <= 0

    def is_one_contrast(self, key: Key) -> bool:
        """Whether a gap is the size of a contrast on which the runs agree."""
        return self.quantity(key).is_size_of_contrast and not self.cancelling(key)

    def cancelling(self, key: Key) -> Remark | None:
        """A warning, if the runs' contrasts have opposite signs by more than one run's test could explain."""
        quantity = self.quantity(key)
        if not quantity.is_contrast and not quantity.is_size_of_contrast:
            return None
        noise = self.signed(key).noise
        if noise.cancelled <= (noise.shared + noise.unshared) ** 0.5:
            return None
        return Remark.headed(
            Caution.CANCELLING,
            f"{marked('arm', self.name)} has a gap by {marked('attribute', key.attribute)} in each, of either sign",
        )

    def signed(self, key: Key) -> Effect:
        """A contrast, or the contrast whose size a gap is."""
        quantity = self.quantity(key)
        if quantity.is_contrast:
            return self.effect(key)
        if (place := key._replace(group="signed")) not in self._effects:
            first, second = (self.values(side) for side in self._side_keys(quantity))
            self._effects[place] = quantity.effect(first - second, self.runs(key.finding))
        return self._effects[place]

    def effect(self, key: Key) -> Effect:
        if key not in self._effects:
            quantity, values, floor, room = self.quantity(key), self.values(key), 1.0, None
            metric, alone = quantity.metric, len(quantity.members) == 1
            # Resamples understate a share's variance if one subject holds most cases, and where the metric says so.
            if isinstance(metric, GroupMetric) and metric.interval == "share" and alone and not quantity.uneven:
                floor = metric.least_variance
            if quantity.extremes and alone:
                room = values.value - quantity.extremes[0], quantity.extremes[1] - values.value
            self._effects[key] = quantity.effect(values, self.runs(key.finding), floor, room)
        return self._effects[key]

    def ends(self, key: Key) -> Ends | None:
        """The interval at any level, if the value varies at all. The estimate and any claim about it share this."""
        if key not in self._ends:
            self._ends[key] = self._find_ends(self.quantity(key))
        return self._ends[key]

    def size_ends(self, key: Key) -> Ends | None:
        """Of a gap, or of the runs' mean size of a contrast."""
        ends = self.ends(key)
        if ends is None or not self.quantity(key).is_contrast:
            return ends
        return partial(_size_interval, ends, self.effect(key).noise.cancelled)

    def _find_ends(self, quantity: Quantity) -> Ends | None:
        key, metric = quantity.key, quantity.metric
        if self.is_one_contrast(key):
            contrast = self.signed(key)
            sizes = partial(_size_interval, self._contrast_ends(quantity, contrast), contrast.noise.cancelled)
            return partial(_clipped_interval, sizes, 0, metric.largest)
        effect = self.effect(key)
        if quantity.is_contrast:
            ends, most = self._contrast_ends(quantity, effect), metric.largest - metric.least
            return partial(_clipped_interval, ends, -most, most) if effect.varies or effect.unit else None
        kind = metric.interval if isinstance(metric, GroupMetric) else "plain"
        if kind == "share":
            return effect.share_interval
        ends = effect.log_interval if kind == "log" else effect.interval
        if metric.is_gap and self.within_noise(key):
            ends = partial(_from_zero, ends)
        return partial(_clipped_interval, ends, metric.least, metric.largest) if effect.varies else None

    def _contrast_ends(self, quantity: Quantity, contrast: Effect) -> Ends:
        """Newcombe's, where it is the plain difference of two shares."""
        keys = self._side_keys(quantity)
        if quantity.strata or not all(key in self.measures for key in keys):
            return contrast.interval
        for side in map(self.quantity, keys):
            is_share = isinstance(side.metric, GroupMetric) and side.metric.interval == "share"
            if not is_share or (side.classes, side.findings) != (quantity.classes, quantity.findings):
                return contrast.interval
        return partial(contrast_interval, self.effect(keys[0]), self.effect(keys[1]), contrast)

    @staticmethod
    def _side_keys(quantity: Quantity) -> list[Key]:
        metric = (*quantity.metric.built_on, quantity.key.metric)[0]
        return [quantity.key._replace(metric=metric, group=group) for group in quantity.members]


def _arrays(run: ModelOutput) -> tuple[np.ndarray, np.ndarray]:
    return run.predictions, run.scores


def _size_interval(ends: Ends, excess: float, alpha: float) -> Interval:
    low, high = ends(alpha)
    return max(low, -high, 0), max(high, -low) + excess


def _from_zero(ends: Ends, alpha: float) -> Interval:
    return 0, ends(alpha)[1]


def _clipped_interval(ends: Ends, least: float, most: float, alpha: float) -> Interval:
    low, high = ends(alpha)
    return max(low, least), min(high, most)
