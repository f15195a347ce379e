"""How many more subjects or runs would settle an open claim. See docs/statistics.md."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.special import ndtri, stdtrit

from fairtrial.evaluation.statistics.gains import Gain
from fairtrial.evaluation.statistics.resampled import Interval
from fairtrial.evaluation.statistics.variances import ENOUGH_RUNS, VarianceParts
from fairtrial.evaluation.verdicts.assessment import Assessment
from fairtrial.evaluation.verdicts.outcomes import BOTH, OPEN, RUNS, SUBJECTS, Decision

# The forecast promises four times in five. It aims higher, as the variances that it scales are estimates.
AIM = 0.9
MORE_RUNS, MORE_SUBJECTS = (2, 3, 5, 10, 20, 50), (2, 3, 5, 10, 20, 50, 100)
_MOVES = ndtri((np.arange(200) + 0.5) / 200)


def forecast(claim: Sequence[Assessment], tests: int) -> Decision:
    """The smallest larger trial that would decide all these comparisons, of a claim that has so many `tests`."""
    run_counts = [one.evidence.effect.variance.runs for one in claim if one.evidence]
    if any(1 < count < ENOUGH_RUNS for count in run_counts):
        return Decision(OPEN, f"It takes {ENOUGH_RUNS} runs to tell how large a trial would settle it", BOTH)
    outlooks = [_Outlook(one, tests) for one in claim]
    # Without a margin, no amount of data decides between equal arms.
    conditional = not all(one.row["margin"] for one in claim)
    several_runs = min(run_counts) > 1
    for subjects, runs in _larger_trials(may_add_runs=several_runs):
        if np.prod([one.chance(subjects, runs) for one in outlooks]) >= AIM:
            more = " and ".join(
                f"{times} times as many {what}" for times, what in ((subjects, "subjects"), (runs, "runs")) if times > 1
            )
            remedy = BOTH if min(subjects, runs) > 1 else SUBJECTS if subjects > 1 else RUNS
            if conditional:
                return Decision(OPEN, f"If the true difference is as estimated, {more} would show it", remedy)
            return Decision(
                OPEN, f"With {more}, it would be settled at least four times in five", remedy, subjects, runs
            )
    beyond = (
        f"The truth may lie near a limit, so even {MORE_SUBJECTS[-1]} times as many subjects are not sure to settle it"
    )
    return Decision(OPEN, beyond, BOTH if several_runs else SUBJECTS)


def _larger_trials(*, may_add_runs: bool) -> list[tuple[int, int]]:
    """As multiples of the subjects and of the runs, the cheapest first. Runs cost much less than subjects."""
    sizes = list(product((1, *MORE_SUBJECTS), (1, *MORE_RUNS) if may_add_runs else (1,)))[1:]
    return sorted(sizes, key=lambda size: (size[0] > 1, size[0] ** 2 * size[1]))


class _Outlook:
    """One comparison in a larger trial."""

    def __init__(self, one: Assessment, tests: int) -> None:
        assert one.evidence
        self.one, self.evidence, self.variance = one, one.evidence, one.evidence.effect.variance
        self.cautious = one.evidence.effect.cautious_variance
        gain, loss, margin = self.evidence.gain, self.evidence.beyond_loss, self.evidence.beyond_margin
        # By level, each with its own one-sided level: how far the bounds reach to show a real gain; and at each of the
        # two limits, to show the claim and to rule it out.
        self._reaches = {
            level: [
                (_reach(gain, gain.interval(level)), level / 2),
                *(
                    (_reach(limit, limit.bounds(own)), own)
                    for limit in (loss, margin)
                    for own in (level, level / tests)
                ),
            ]
            for level in {one.request.level, one.next_level}
        }

    def chance(self, subjects: int, runs: int) -> float:
        """Of a decision, whether the larger trial holds this one's cases and runs or has new ones."""
        now, then = self.variance, self.cautious.grown(subjects, runs)
        level = self.one.next_level if runs > 1 else self.one.request.level
        reaches = [_shrunk(reach, now, then, subjects, own) for reach, own in self._reaches[level]]
        spreads = [now.total - then.total, now.total + then.total] if self.one.row["margin"] else [then.total]
        return min(float(self._decided(max(spread, 0) ** 0.5 * _MOVES, *reaches).mean()) for spread in spreads)

    def _decided(self, move: np.ndarray, *reaches: np.ndarray) -> np.ndarray:
        """For each distance that the estimate might move."""
        real, loss_to_hold, loss_to_fall, margin_to_hold, margin_to_fall = reaches
        evidence, expect = self.evidence, self.one.request.expect
        gain, loss, margin = (one.value + move for one in (evidence.gain, evidence.beyond_loss, evidence.beyond_margin))
        if expect == "better":
            return (gain > real[0]) | (margin < -margin_to_fall[1])
        if expect == "no_worse":
            return (loss > loss_to_hold[0]) | (loss < -loss_to_fall[1])
        within = (loss > loss_to_hold[0]) & (margin < -margin_to_hold[1])
        return within | (loss < -loss_to_fall[1]) | (margin > margin_to_fall[0])


def _reach(gain: Gain, ends: Interval) -> np.ndarray:
    return np.array([gain.value - ends[0], ends[1] - gain.value])


def _shrunk(reach: np.ndarray, now: VarianceParts, then: VarianceParts, subjects: int, level: float) -> np.ndarray:
    """What is not a multiple of the standard error allows for bias and unseen failures, and needs subjects."""
    before, after = (float(stdtrit(one.df, 1 - level)) * one.total**0.5 for one in (now, then))
    of_error = np.minimum(reach, before)
    return of_error * (after / before if before else 0) + (reach - of_error) / subjects**0.5
