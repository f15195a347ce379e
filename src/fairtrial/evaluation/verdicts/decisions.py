"""From a claim's comparisons to their outcomes: `holds`, `ruled_out`, or `open` with its reason."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.evaluation.statistics.gains import Gain
from fairtrial.evaluation.statistics.inference import ALPHA, holm

HOLDS, RULED_OUT, OPEN = "holds", "ruled_out", "open"
SUBJECTS, RUNS, MARGIN, NOTHING = "more subjects", "more runs", "a wider margin", "nothing"
WORKING_ARM = "settings under which the arm works"
FAILED_CONTROL = "the positive control did not hold, so this trial may be unable to find anything"
NEAR = 0.05  # to a limit, as a share of the margin, or of the interval if there is none


@dataclass(frozen=True)
class Evidence:
    """What one comparison found."""

    expect: str
    margin: float
    verdict: str
    gain: Gain | None  # None if nothing could be tested
    obstacle: str = ""  # why it cannot hold, or why there is no gain
    remedy: str = NOTHING  # for the obstacle
    can_rule_out: bool = True
    run_share: float = 0.0  # of the variance


@dataclass(frozen=True)
class Decision:
    outcome: str
    reason: str = ""
    settled_by: str = ""


def decide(claim: Sequence[Evidence]) -> list[Decision]:
    """A claim needs all its comparisons to hold, but only one to fall. So only falling takes Holm's correction."""
    tested = [place for place, one in enumerate(claim) if one.gain]
    adjusted = dict(zip(tested, holm(np.array([_p_against(claim[place]) for place in tested])), strict=True))
    return [_decision(one, adjusted.get(place, 1)) for place, one in enumerate(claim)]


def overall(outcomes: Sequence[str]) -> str:
    if RULED_OUT in outcomes:
        return RULED_OUT
    return HOLDS if set(outcomes) == {HOLDS} else OPEN


def _p_against(one: Evidence) -> float:
    assert one.gain
    gain, margin, (low, high) = one.gain, one.margin, one.gain.bounds(ALPHA)
    if one.expect == "better":
        return gain.p_under(margin) if high < margin else 1
    if one.expect == "no_worse":
        return gain.p_under(-margin) if high < -margin else 1
    # A true gain at one margin can also be mistaken for one beyond the other.
    if high < -margin:
        return gain.p_under(-margin) + gain.p_under(margin)
    return gain.p_over(margin) + gain.p_over(-margin) if low > margin else 1


def _is_shown(one: Evidence, gain: Gain) -> bool:
    if one.expect == "better":
        return one.verdict == "better"
    low, high = gain.bounds(ALPHA)
    return low > -one.margin and (one.expect == "no_worse" or high < one.margin)


def _decision(one: Evidence, p_against: float) -> Decision:
    if one.gain is None:
        return Decision(OPEN, one.obstacle, one.remedy)
    shown = _is_shown(one, one.gain)
    if shown and not one.obstacle:
        return Decision(HOLDS)
    if p_against < ALPHA or (one.expect == "better" and one.verdict == "worse"):
        if one.can_rule_out:
            return Decision(RULED_OUT)
        return Decision(OPEN, "this metric's intervals are not calibrated, so it never rules a claim out", NOTHING)
    if one.obstacle:
        return Decision(OPEN, one.obstacle, one.remedy)
    return _unsettled(one, one.gain)


def _unsettled(one: Evidence, gain: Gain) -> Decision:
    """How much more data would move a bound past its limit, if the estimate stayed where it is."""
    (low, high), margin = gain.bounds(ALPHA), one.margin
    # Each way to an outcome: (the estimate's distance from the limit, the bound's distance from the estimate).
    if one.expect == "better":
        ways = [(gain.value, gain.value - gain.bounds(ALPHA / 2)[0]), (margin - gain.value, high - gain.value)]
    else:
        limit = -margin if one.expect == "no_worse" or gain.value < 0 else margin
        ways = [(gain.value - limit, gain.value - low), (limit - gain.value, high - gain.value)]
    found = (
        f"the interval reaches across the margin of {margin:g}"
        if margin
        else "the interval holds both gains and losses"
    )
    if max(distance for distance, _ in ways) < NEAR * (margin or high - low):
        return Decision(
            OPEN, f"{found}. The estimate is so near the limit that only a wider margin would settle it", MARGIN
        )
    times = min((reach / distance) ** 2 for distance, reach in ways if distance > 0)
    more = RUNS if one.run_share > 0.5 else SUBJECTS
    if times < 1:
        return Decision(OPEN, f"it falls short only by the correction for several tests: {more} would settle it", more)
    return Decision(
        OPEN,
        f"{found}. If the estimate stayed, {more} would settle it: up to about {np.ceil(times):,.0f} times as many",
        more,
    )
