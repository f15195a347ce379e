"""The gain of an arm over a control or a target, for each kind of quantity."""

from collections.abc import Callable
from typing import NamedTuple

from fairtrial.evaluation.statistics.estimates import MeasuredArm
from fairtrial.evaluation.statistics.gains import SURE, Ends, Gain, sign_is_unsure
from fairtrial.evaluation.statistics.inference import Effect
from fairtrial.evaluation.statistics.paired_gaps import paired_ends
from fairtrial.evaluation.statistics.quantities import Quantity


class Difference(NamedTuple):
    effect: Effect  # of the arm less the control, or of the arm alone
    ends: Ends  # of the arm less the control or target
    gain: Gain
    p: float  # two-sided, against no gain
    scaled: Callable[[float], Gain] | None = None  # the gain over a control whose gap were so many times as large


def against_control(arm: MeasuredArm, control: MeasuredArm, quantity: Quantity) -> Difference | None:
    """None if the difference does not vary."""
    key, runs = quantity.key, arm.runs(quantity.key.finding, control)
    ours, theirs, direction = arm.values(key), control.values(key), quantity.metric.direction
    effect = quantity.effect(ours - theirs, runs)
    # Arms that make the same calls on every case are alike, as far as unseen failures allow.
    if not effect.varies and (effect.value or not effect.unit):
        return None
    if not quantity.is_contrast and not quantity.spans_groups:
        return Difference(
            effect, effect.interval, Gain.of_difference(effect.value, effect.interval, direction), effect.p
        )

    def of_sizes(scale: float) -> Gain:
        first, second = arm.signed(key), control.signed(key)
        difference = quantity.effect(first.values - second.values * scale, runs)
        total = quantity.effect(first.values + second.values * scale, runs)
        in_doubt = sign_is_unsure(second.interval), sign_is_unsure(first.interval)
        gain = Gain.of_sizes(
            scale * abs(second.value) - abs(first.value), difference.interval, total.interval, in_doubt
        )
        # Runs whose contrasts differ in sign have larger gaps than their mean shows.
        our_excess, their_excess = first.noise.cancelled, scale * second.noise.cancelled
        return gain.moved(their_excess - our_excess, wider=(their_excess, our_excess))

    def of_ranges(scale: float) -> Gain:
        own = effect if scale == 1 else quantity.effect(ours - theirs * scale, runs)
        paired = paired_ends(arm.measures[key], control.measures[key], quantity, runs, scale)
        return Gain.of_difference(own.value, own.interval, direction).within(paired)

    signed = quantity.is_contrast or (arm.is_one_contrast(key) and control.is_one_contrast(key))
    scaled = of_sizes if signed else of_ranges
    gain = scaled(1)
    ends = (
        effect.interval if quantity.is_contrast else Gain.of_difference(gain.value, gain.interval, direction).interval
    )
    return Difference(effect, ends, gain, gain.p, scaled)


def against_target(arm: MeasuredArm, quantity: Quantity, target: float) -> Difference | None:
    key = quantity.key
    own, sizes, effect = arm.ends(key), arm.size_ends(key), arm.effect(key)
    if own is None or sizes is None:
        return None
    if quantity.is_contrast:
        gain = Gain.of_difference(abs(effect.value) + effect.noise.cancelled, sizes, -1).moved(target)
    else:
        direction = quantity.metric.direction or 1
        gain = Gain.of_difference(effect.value, own, direction).moved(-direction * target)
    if quantity.is_contrast or arm.is_one_contrast(key):
        gain = Gain(gain.value, gain.interval, in_doubt=(False, not sizes(SURE)[0]))
    return Difference(effect, Gain(effect.value, own).moved(-target).interval, gain, gain.p)
