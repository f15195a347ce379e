"""Each arm's rank, with the ranks that the data allow (Mogstad, Romano, Shaikh and Wilhelm, 2024)."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairtrial.evaluation.statistics.estimates import MeasuredArm
from fairtrial.evaluation.statistics.inference import ALPHA, holm
from fairtrial.evaluation.statistics.quantities import Key

FEWEST_ARMS, MOST_ARMS = 3, 100


class Rank(NamedTuple):
    rank: int
    rank_low: int  # one more than the arms that are shown to be better
    rank_high: int


def ranks(arms: Sequence[MeasuredArm], key: Key) -> dict[str, Rank]:
    """Each arm is set against every other, with Holm's correction. Arms that cannot be paired get no ranks."""
    paired = all(arm.seeds == arms[0].seeds or len(arm.seeds) == len(arms[0].seeds) == 1 for arm in arms)
    if not paired or not FEWEST_ARMS <= len(arms) <= MOST_ARMS or arms[0].quantity(key).too_small:
        return {}
    p = np.ones((len(arms), len(arms)))
    for (row, first), (column, second) in combinations(enumerate(arms), 2):
        quantity = second.narrowed(first.quantity(key))
        effect = quantity.effect(first.values(key) - second.values(key), first.runs(key.finding, second))
        p[row, column] = p[column, row] = effect.p
    values = np.array([arm.values(key).value for arm in arms]) * arms[0].quantity(key).metric.direction
    found = {}
    for place, arm in enumerate(arms):
        leads, differs = np.delete(values, place) - values[place], holm(np.delete(p[place], place)) < ALPHA
        better, worse = int(np.sum(differs & (leads > 0))), int(np.sum(differs & (leads < 0)))
        found[arm.name] = Rank(1 + int(np.sum(leads > 0)), 1 + better, len(arms) - worse)
    return found
