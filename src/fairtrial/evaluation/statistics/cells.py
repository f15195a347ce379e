"""How many subjects, or clusters, each group has of each class."""

import numpy as np

from fairtrial.evaluation.statistics.resampling import Resampler


class Cells:
    """`counts` and `effective` are [group, class] by kind: all, positive or negative. `owner` is by membership."""

    def __init__(self, resampler: Resampler, owner: np.ndarray) -> None:
        groups, classes, owners = len(resampler.groups), resampler.classes, int(owner.max()) + 1
        seen, cases = np.unique((resampler.group * owners + owner) * classes + resampler.label, return_counts=True)
        members, member = np.unique(seen // classes, return_inverse=True)
        self._group, self._owner = np.divmod(members, owners)
        self._groups = groups
        held = np.zeros((len(members), classes))  # each member's cases
        held[member, seen % classes] = cases
        everything = held.sum(axis=1, keepdims=True)
        self.cases, self.counts, self.effective = {}, {}, {}
        # A subject with cases of two classes is among the negatives of both.
        for kind, own in (("all", everything), ("positive", held), ("negative", everything - held)):
            sums, squares, present = (self._by_group(values) for values in (own, own**2, own > 0))
            self.cases[kind] = np.broadcast_to(sums, (groups, classes))
            self.counts[kind] = np.broadcast_to(present.astype(int), (groups, classes))
            # How many equally large owners would be as informative.
            self.effective[kind] = np.broadcast_to(sums**2 / np.maximum(squares, 1), (groups, classes))
        self._distinct: dict[tuple[int, ...], int] = {}

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return np.stack([np.bincount(self._group, column, self._groups) for column in values.T], axis=1)

    def distinct(self, groups: tuple[int, ...]) -> int:
        """The owners in any of these groups."""
        if groups not in self._distinct:
            inside = np.isin(np.arange(self._groups), groups)[self._group]
            self._distinct[groups] = int(np.count_nonzero(np.bincount(self._owner[inside])))
        return self._distinct[groups]


def least(by_kind: dict[str, np.ndarray], kinds: tuple[str, ...], groups: list[int], classes: list[int]) -> float:
    return min(by_kind[kind][group, target] for kind in kinds for group in groups for target in classes).item()
