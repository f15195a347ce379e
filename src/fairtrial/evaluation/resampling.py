"""Subject-level resamples, and every count that the metrics need under each of them.

A resample is a column of weights, one per subject. Each count is linear in the weights, so a run is one sparse matrix
and its resamples are one product with it. Shapes use G groups, K classes and D = 1 + resamples draws, of which draw 0
is the data as observed.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fairtrial.errors import UserError
from fairtrial.evaluation.predictions import Run, Split

MAX_WEIGHTS = 2_000_000_000  # subjects x resamples, one byte each
MAX_CELLS = 20_000_000  # groups x (classes + calibration bins) x resamples
ECE_BINS = 10
_SEED = 0
_CHUNK = 64  # resamples multiplied at a time, so that their weights stay in the cache
_BLOCK = 16  # score levels to a block of the running sum behind AUC

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # of a sparse matrix: row, subject, value


def draw_weights(subjects: int, resamples: int) -> list[np.ndarray]:
    """How often each subject is drawn, in chunks of [subject, resample].

    The draws are not stratified: strata would freeze each group's prevalence and make intervals of rates too narrow.
    """
    rng = np.random.default_rng(_SEED)
    chunks = []
    for start in range(0, resamples, _CHUNK):
        counts = np.empty((min(_CHUNK, resamples - start), subjects), np.uint8)
        for row in counts:
            row[:] = np.bincount(rng.integers(subjects, size=subjects), minlength=subjects)
        chunks.append(np.ascontiguousarray(counts.T))
    return chunks


def calibration_bins(confidence: np.ndarray) -> np.ndarray:
    """The bin of each probability, closed on the right as in scikit-learn's `calibration_curve`."""
    return np.searchsorted(np.linspace(0, 1, ECE_BINS + 1)[1:-1], confidence)


def confidence_and_outcome(run: Run, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
    squared_error: np.ndarray  # [G, D]
    residuals: np.ndarray  # [G, bins, D] outcome minus confidence


class Resampler:
    """The resamples of one split, shared by all its runs. Group 0 is everyone; each attribute's groups follow."""

    def __init__(self, split: Split, resamples: int) -> None:
        self.labels = split.labels
        self.subjects = int(split.subjects.max()) + 1
        self.classes = len(split.classes)
        self.groups = [("", "")]
        members = [np.zeros(len(split.labels), np.int64)]
        for name, attribute in split.attributes.items():
            members.append(attribute.codes + len(self.groups))
            self.groups += [(name, group) for group in attribute.groups]
        self._check_size(resamples)
        # A case is a member of one group per attribute, and of group 0. These four run over all memberships.
        self.group = np.concatenate(members)
        self.case = np.tile(np.arange(len(split.labels)), len(members))
        self.subject = split.subjects[self.case].astype(np.int32)
        self.label = split.labels[self.case]
        self._weights = draw_weights(self.subjects, resamples)
        self._draws = 1 + resamples
        cells = (self.group * self.classes + self.label, self.subject, np.ones(len(self.case)))
        self._actual = self._sum(self._matrix([cells], len(self.groups) * self.classes), [])[0].reshape(
            len(self.groups), self.classes, -1
        )

    def _check_size(self, resamples: int) -> None:
        if self.subjects * resamples > MAX_WEIGHTS:
            raise UserError(f"{self.subjects:,} subjects x {resamples:,} resamples exceed the limit of {MAX_WEIGHTS:,}")
        if len(self.groups) * (self.classes + ECE_BINS) * resamples > MAX_CELLS:
            raise UserError(
                f"{len(self.groups):,} groups x ({self.classes} classes + {ECE_BINS}) x {resamples:,} resamples exceed "
                f"the limit of {MAX_CELLS:,}; name fewer attributes, or ask for fewer resamples"
            )

    def tally(self, run: Run) -> Tallies:
        groups, classes = len(self.groups), self.classes
        width = 2 * classes + 1 + ECE_BINS  # per group: misses, false alarms, squared error, residuals
        start = self.group * width
        predicted = run.predictions[self.case]
        wrong = np.flatnonzero(predicted != self.label)  # errors are fewer than hits
        entries = [
            (start[wrong] + offset, self.subject[wrong], np.ones(len(wrong)))
            for offset in (self.label[wrong], classes + predicted[wrong])
        ]
        scored = range(classes - len(run.scores), classes)
        if scored:
            confidence, outcome = confidence_and_outcome(run, self.labels)
            squares = np.square(run.scores - (self.labels == np.c_[scored])).sum(axis=0) / min(len(scored), 2)
            bins = calibration_bins(confidence)[self.case]
            entries.append((start + 2 * classes, self.subject, squares[self.case]))
            entries.append((start + 2 * classes + 1 + bins, self.subject, (outcome - confidence)[self.case]))
        rankings = [self._ranking(scores, target) for scores, target in zip(run.scores, scored, strict=True)]
        sums, pairs = self._sum(self._matrix(entries, groups * width), rankings)
        sums = sums.reshape(groups, width, -1)
        if not scored:
            sums[:, 2 * classes :] = np.nan
            pairs = np.full((groups, 1 if classes == 2 else classes, self._draws), np.nan)
        misses, false_alarms, squared_error, residuals = np.split(sums, [classes, 2 * classes, 2 * classes + 1], axis=1)
        return Tallies(self._actual, self._actual - misses, false_alarms, pairs, squared_error[:, 0], residuals)

    def _matrix(self, entries: list[Entries], rows: int) -> sparse.coo_array:
        row, subject, value = (np.concatenate(part) for part in zip(*entries, strict=True))
        return sparse.coo_array((value, (row.astype(np.int32), subject)), shape=(rows, self.subjects))

    def _sum(self, linear: sparse.coo_array, rankings: list["_Ranking"]) -> tuple[np.ndarray, np.ndarray]:
        sums = np.empty((linear.shape[0], self._draws))
        pairs = np.empty((len(self.groups), len(rankings), self._draws))
        # The observed values are exact. Resamples only feed a variance, for which single precision is ample.
        matrices = [linear, *(ranking.matrix for ranking in rankings)]
        single = [
            matrices[0].tocsc().astype(np.float32),
            *(matrix.tocsr().astype(np.float32) for matrix in matrices[1:]),
        ]
        start = 0
        for chunk in (np.ones((self.subjects, 1)), *self._weights):
            weights, (first, *others) = (chunk.astype(np.float32), single) if start else (chunk, matrices)
            draws = slice(start, start := start + chunk.shape[1])
            sums[:, draws] = first @ weights
            for place, (ranking, matrix) in enumerate(zip(rankings, others, strict=True)):
                pairs[:, place, draws] = ranking.ordered_pairs(matrix @ weights)
        return sums, pairs

    def _ranking(self, scores: np.ndarray, target: int) -> "_Ranking":
        """Sort one class's scores within every group at once.

        Positives with no negative between them form one level. A negative counts towards the first level above it, or
        half towards each of a tied level and the next, so a running sum gives the negatives below each level.
        """
        span = len(scores)
        key = self.group * span + np.unique(scores, return_inverse=True)[1][self.case]
        order = np.argsort(key)
        key, group, subject = key[order], self.group[order], self.subject[order]
        positive = self.label[order] == target
        keys, negative_keys = key[positive], key[~positive]
        standing = (
            np.searchsorted(negative_keys, keys) + np.searchsorted(negative_keys, keys, "right") + group[positive]
        )
        opens = np.diff(standing, prepend=-1) > 0
        level_keys, level_groups = keys[opens], group[positive][opens]

        # Each group has whole blocks, with at least one spare level for the negatives above all its positives.
        levels = np.bincount(level_groups, minlength=len(self.groups))
        blocks = levels // _BLOCK + 1
        first_blocks, total = np.cumsum(blocks) - blocks, int(blocks.sum())
        shift = first_blocks * _BLOCK - (np.cumsum(levels) - levels)

        def rows(level: np.ndarray, groups: np.ndarray, side: int) -> np.ndarray:
            block, step = np.divmod(level + shift[groups], _BLOCK)
            return (2 * step + side) * total + block

        below, above = (np.searchsorted(level_keys, negative_keys, side) for side in ("left", "right"))  # type: ignore[call-overload]
        tied, groups, subjects = below != above, group[~positive], subject[~positive]
        entries = [
            (rows(np.cumsum(opens) - 1, group[positive], 1), subject[positive], np.ones(len(keys))),
            (rows(above, groups, 0), subjects, np.where(tied, 0.5, 1)),
            (rows(below[tied], groups[tied], 0), subjects[tied], np.full(tied.sum(), 0.5)),
        ]
        return _Ranking(self._matrix(entries, 2 * _BLOCK * total), first_blocks)


@dataclass(frozen=True)
class _Ranking:
    """Maps subjects' weights to [step within a block, negatives or positives, block]."""

    matrix: sparse.coo_array
    first_blocks: np.ndarray  # [G]

    def ordered_pairs(self, weights: np.ndarray) -> np.ndarray:
        """[G, draws]. A running sum in blocks takes a few wide additions, where `cumsum` takes one per element."""
        steps = weights.reshape(_BLOCK, 2, -1, weights.shape[1])
        negatives, positives = steps[:, 0], steps[:, 1]
        for step in range(1, _BLOCK):
            negatives[step] += negatives[step - 1]
        within = np.einsum("sbd,sbd->bd", negatives, positives)
        block_negatives, block_positives = negatives[-1].astype(float), positives.sum(axis=0).astype(float)
        earlier = np.cumsum(block_negatives, axis=0) - block_negatives  # earlier groups' negatives included
        pairs = np.add.reduceat(within + earlier * block_positives, self.first_blocks)
        return pairs - earlier[self.first_blocks] * np.add.reduceat(block_positives, self.first_blocks)
