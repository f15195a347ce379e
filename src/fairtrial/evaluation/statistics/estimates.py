"""One arm's own value of each quantity, with its interval."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import nan

from fairtrial.config.remarks import Remark, distinct
from fairtrial.evaluation.inputs.predictions import ModelOutput
from fairtrial.evaluation.metrics import GROUP_METRICS
from fairtrial.evaluation.statistics.gains import Ends
from fairtrial.evaluation.statistics.inference import ALPHA, Effect, Interval, Resampled, contrast_interval
from fairtrial.evaluation.statistics.measures import measure
from fairtrial.evaluation.statistics.quantities import Key, Quantity
from fairtrial.evaluation.statistics.resampling import Resampler
from fairtrial.evaluation.warnings import Caution


@dataclass(frozen=True)
class Estimate:
    """What cannot be computed is NaN, and the notes say why."""

    notes: tuple[Remark, ...]
    value: float = nan
    noise_floor: float = nan
    low: float = nan
    high: float = nan


def lost_draws(values: Resampled) -> str:
    return f"undefined in {values.lost_draws:,} resamples" if values.lost_draws else ""


class MeasuredArm:
    """An arm's runs, by seed, under the resamples that all arms of a condition share."""

    def __init__(
        self, name: str, runs: dict[str, ModelOutput], resampler: Resampler, quantities: Mapping[Key, Quantity]
    ) -> None:
        self.name, self.runs = name, runs
        self._groups, self._quantities = resampler.groups, quantities
        self._measures = measure(runs.values(), resampler, quantities.values())
        # Many rows ask for each of these.
        self._ends: dict[Quantity, Ends | None] = {}
        self._shares: dict[Quantity, Effect] = {}

    @cached_property
    def ignores_seed(self) -> bool:
        first, *others = self.runs.values()
        return all(first.equals(other) for other in others)

    def values(self, key: Key) -> Resampled:
        return self._measures[key].values

    def narrowed(self, quantity: Quantity) -> Quantity:
        """The quantity, as far as this arm's own predictions define it."""
        if quantity.undefined:
            return quantity
        if (found := self._measures.get(quantity.key)) is None:
            on_calls = quantity.key.metric in GROUP_METRICS and GROUP_METRICS[quantity.key.metric].calls
            lack = "makes no such prediction" if on_calls else "has no fold with both classes"
            return replace(quantity, undefined=Remark.note(f"on some seed, {self.name} {lack}"))
        if found.calls >= quantity.smallest:
            return quantity
        calls, cell = int(found.calls), f"{self.name} makes only {found.calls} such predictions"
        return replace(quantity, smallest=calls, effective=min(quantity.effective, calls), cell=cell)

    def estimate(self, key: Key) -> Estimate:
        quantity = self.narrowed(self._quantities[key])
        if quantity.undefined:
            return Estimate((quantity.undefined,))
        values = self.values(key)
        value, floor = values.value, abs(values.bias) or nan
        if quantity.too_small:
            return Estimate((quantity.too_small,), value, floor)
        if (ends := self.ends(quantity)) is None:
            return Estimate((Remark.note("no interval: the value is the same in every resample"),), value, floor)
        quiet = Remark(Caution.WITHIN_NOISE, Caution.WITHIN_NOISE.value) if self.within_noise(quantity) else None
        return Estimate(distinct([quiet, lost_draws(values), quantity.uneven]), value, floor, *ends(ALPHA))

    def within_noise(self, quantity: Quantity) -> bool:
        """Whether chance could explain how far an attribute's groups differ. A gap's interval must agree."""
        quiet = self._measures[quantity.key].within_noise
        if not quantity.metric.is_gap:
            return quiet
        ends = self.ends(quantity)
        reaches_zero = ends is None or ends(ALPHA)[0] <= 0
        return reaches_zero and (quiet or quantity.is_size_of_contrast)

    def signed(self, gap: Quantity) -> tuple[Resampled, float]:
        """For a gap that is the size of one contrast: that contrast, and what seeds of opposite sign add to the gap."""
        first, second = (self.values(Key(gap.metric.built_on[0], *self._groups[group])) for group in gap.groups)
        return first - second, max(self.values(gap.key).value - abs(first.value - second.value), 0)

    def ends(self, quantity: Quantity) -> Ends | None:
        """The interval at any level, if the value varies at all. The estimate and any claim about it share this."""
        if quantity not in self._ends:
            self._ends[quantity] = self._find_ends(quantity)
        return self._ends[quantity]

    def _find_ends(self, quantity: Quantity) -> Ends | None:
        metric = quantity.metric
        is_share = metric.key in GROUP_METRICS and GROUP_METRICS[metric.key].interval == "share"
        if is_share and not quantity.is_contrast:
            return self._share(quantity).share_interval
        if quantity.is_size_of_contrast:
            contrast, excess = self.signed(quantity)
            sides = self._sides(metric.built_on[0], quantity)
            return partial(_size_interval, sides, Effect(contrast, quantity.sample_size), excess)
        effect = Effect(self.values(quantity.key), quantity.sample_size, quantity.unit)
        if is_share and (sides := self._sides(metric.key, quantity)):
            return partial(contrast_interval, sides[0], sides[1], effect)
        least = -1 if quantity.is_contrast else 0
        return partial(_clipped_interval, effect, least, metric.largest) if effect.varies else None

    def _share(self, quantity: Quantity) -> Effect:
        """Where resamples understate the variance of a share, the count of subjects sets a floor.

        They do if one subject holds most of the cases, and where the metric says so.
        """
        if quantity not in self._shares:
            part = 1 if quantity.uneven else GROUP_METRICS[quantity.key.metric].least_variance
            self._shares[quantity] = Effect(self.values(quantity.key), quantity.sample_size, part * quantity.unit)
        return self._shares[quantity]

    def _sides(self, metric: str, contrast: Quantity) -> list[Effect]:
        """The two groups' own effects, unless the contrast is over fewer classes than they are."""
        sides = [self._quantities.get(Key(metric, *self._groups[group])) for group in contrast.groups]
        if any(side is None or side.classes != contrast.classes for side in sides):
            return []
        return [self._share(self.narrowed(side)) for side in sides if side]


def _size_interval(sides: list[Effect], contrast: Effect, excess: float, alpha: float) -> Interval:
    low, high = contrast_interval(sides[0], sides[1], contrast, alpha)
    return max(low, -high, 0), min(max(high, -low) + excess, 1)


def _clipped_interval(effect: Effect, least: float, most: float, alpha: float) -> Interval:
    low, high = effect.interval(alpha)
    return max(low, least), min(high, most)
