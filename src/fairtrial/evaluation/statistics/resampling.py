"""Subject-level resamples, and every count that the metrics need under each of them.

A resample is a column of weights, one per subject. Each count is linear in the weights, so a run is one sparse matrix
and its resamples are one product with it. Shapes use G groups, K classes and D = 1 + resamples draws, of which draw 0
is the data as observed. A cross-validated run has one more draw for each fold: the data without that fold.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.predictions import ModelOutput, Split
from fairtrial.evaluation.statistics.pair_counts import ordered_pairs
from fairtrial.evaluation.statistics.weights import draw_weights, weighted_sums

MAX_WEIGHTS = 2_000_000_000  # subjects x resamples, one byte each
MAX_CELLS = 20_000_000  # groups x (classes + calibration bins) x resamples
ECE_BINS = 10


def calibration_bins(confidence: np.ndarray) -> np.ndarray:
    """The bin of each probability, closed on the right as in scikit-learn's `calibration_curve`."""
    return np.searchsorted(np.linspace(0, 1, ECE_BINS + 1)[1:-1], confidence)


def confidence_and_outcome(run: ModelOutput, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive class's score, or the top score; and whether that class is the true one."""
    if len(run.scores) == 1:
        return run.scores[0], labels == 1
    return run.scores.max(axis=0), run.scores.argmax(axis=0) == labels


@dataclass(frozen=True)
class Tallies:
    """Weighted sums over the cases of one run. Those of scores are NaN if the run has none."""

    actual: np.ndarray  # [G, K, D] cases of the class
    hits: np.ndarray  # [G, K, D] of those, the ones predicted as the class
    false_alarms: np.ndarray  # [G, K, D] other cases predicted as the class
    ordered_pairs: np.ndarray  # [G, scores, D] pairs of a positive and a lower-scored negative; a tie counts half
    pairs: np.ndarray  # [G, scores, D] all pairs of a positive and a negative of one fold
    squared_error: np.ndarray  # [G, 1, D]
    residuals: np.ndarray  # [G, bins, D] outcome minus confidence
    precisions: np.ndarray  # [G, scores, D] the sum over positives of the precision at their scores

    @cached_property
    def cases(self) -> np.ndarray:  # [G, 1, D]
        return self.actual.sum(axis=1, keepdims=True)

    @cached_property
    def others(self) -> np.ndarray:  # [G, K, D] cases of any other class
        return self.cases - self.actual

    @cached_property
    def predicted(self) -> np.ndarray:  # [G, K, D]
        return self.hits + self.false_alarms

    def scored(self, by_class: np.ndarray) -> np.ndarray:
        """[G, K, D] to [G, scores, D]: of two classes, only the positive one is scored."""
        return by_class[:, 1:] if self.actual.shape[1] == 2 else by_class


class Resampler:
    """The resamples of one split, shared by all its runs. Group 0 is everyone; each attribute's groups follow."""

    def __init__(
        self, split: Split, resamples: int, prevalence: float | None = None, risk: float | None = None
    ) -> None:
        self.labels = split.labels
        self.subjects = int(split.subjects.max()) + 1
        self.classes = len(split.classes)
        self.groups = [("", "")]
        members = [np.zeros(len(split.labels), np.int64)]
        for name, attribute in split.attributes.items():
            members.append(attribute.codes + len(self.groups))
            self.groups += [(name, group) for group in attribute.groups]
        self._check_size(resamples, split.folds)
        # A case is a member of one group per attribute, and of group 0. These four run over all memberships.
        self.group = np.concatenate(members)
        self.case = np.tile(np.arange(len(split.labels)), len(members))
        self.subject = split.subjects[self.case].astype(np.int32)
        self.label = split.labels[self.case]
        self._weights = draw_weights(self.subjects, resamples)
        self.resamples = resamples
        self._actual = self._count(self.group, len(self.groups))

    def _count(self, group: np.ndarray, groups: int) -> np.ndarray:
        cells = (group * self.classes + self.label, self.subject, np.ones(len(self.case)))
        return weighted_sums([cells], groups * self.classes, self._weights).reshape(groups, self.classes, -1)

    def _check_size(self, resamples: int, folds: int) -> None:
        if self.subjects * resamples > MAX_WEIGHTS:
            raise UserError(f"{self.subjects:,} subjects x {resamples:,} resamples exceed the limit of {MAX_WEIGHTS:,}")
        if len(self.groups) * folds * (self.classes + ECE_BINS) * resamples > MAX_CELLS:
            cells = f"{len(self.groups):,} groups" + (f" x {folds} folds" if folds > 1 else "")
            raise UserError(
                f"{cells} x ({self.classes} classes + {ECE_BINS}) x {resamples:,} resamples exceed "
                f"the limit of {MAX_CELLS:,}; name fewer attributes, or ask for fewer resamples"
            )

    def tally(self, run: ModelOutput) -> Tallies:
        """Scores of different folds come from different models, so each fold is counted apart, and then summed."""
        names, fold = np.unique(np.zeros(1) if run.folds is None else run.folds, return_inverse=True)
        if (folds := len(names)) == 1:
            return Tallies(*self._sums(run, self.group, self._actual))
        group = self.group * folds + fold[self.case]
        sums = []
        for apart in self._sums(run, group, self._count(group, len(self.groups) * folds)):
            by_fold = apart.reshape(len(self.groups), folds, *apart.shape[1:])
            total = by_fold.sum(axis=1)
            sums.append(np.concatenate([total, total[..., :1] - np.moveaxis(by_fold[..., 0], 1, -1)], axis=-1))
        return Tallies(*sums)

    def _sums(self, run: ModelOutput, group: np.ndarray, actual: np.ndarray) -> list[np.ndarray]:
        """The fields of `Tallies`, given each membership's group and the groups' cases."""
        groups, classes = len(actual), self.classes
        targets = range(1 if classes == 2 else 0, classes)
        # A group's rows of the matrix: misses, false alarms, squared error, residuals, precisions.
        ends = np.cumsum([classes, classes, 1, ECE_BINS, len(targets)])
        start = group * ends[-1]
        predicted = run.predictions[self.case]
        wrong = np.flatnonzero(predicted != self.label)  # errors are fewer than hits
        entries = [
            (start[wrong] + offset, self.subject[wrong], np.ones(len(wrong)))
            for offset in (self.label[wrong], classes + predicted[wrong])
        ]
        positives = actual[:, targets]
        ordered = np.full(positives.shape, np.nan)
        if len(run.scores):
            confidence, outcome = confidence_and_outcome(run, self.labels)
            squares = np.square(run.scores - (self.labels == np.c_[targets])).sum(axis=0) / min(len(targets), 2)
            bins = calibration_bins(confidence)[self.case]
            entries.append((start + ends[1], self.subject, squares[self.case]))
            entries.append((start + ends[2] + bins, self.subject, (outcome - confidence)[self.case]))
            members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
            for place, (scores, target) in enumerate(zip(run.scores, targets, strict=True)):
                ranks, positive = np.unique(scores, return_inverse=True)[1][self.case], self.label == target
                ordered[:, place] = ordered_pairs(ranks, positive, group, self.subject, groups, self._weights)
                shares = np.zeros(len(group))
                for own in filter(len, members):
                    shares[own] = _precision_shares(ranks[own], positive[own])
                entries.append((start + ends[3] + place, self.subject, shares))
        sums = weighted_sums(entries, groups * ends[-1], self._weights).reshape(groups, ends[-1], -1)
        if not len(run.scores):
            sums[:, ends[1] :] = np.nan
        misses, false_alarms, squared_error, residuals, precisions = np.split(sums, ends[:-1], axis=1)
        pairs = positives * (actual.sum(axis=1, keepdims=True) - positives)
        return [actual, actual - misses, false_alarms, ordered, pairs, squared_error, residuals, precisions]


def _precision_shares(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Each case's share in S, the sum over positives of the precision at their scores. S / positives is AUPRC.

    A share is the derivative of S by the case's weight. The shares sum to S, and their weighted sum is S under other
    weights, to first order.
    """
    level = np.unique(-scores, return_inverse=True)[1]  # 0 is the highest score
    hits = np.bincount(level, positive)
    found, called = hits.cumsum(), np.bincount(level).cumsum()

    def from_here_down(values: np.ndarray) -> np.ndarray:
        return values[::-1].cumsum()[::-1]

    as_positive = found / called + from_here_down(hits / called)
    return positive * as_positive[level] - from_here_down(hits * found / called**2)[level]
