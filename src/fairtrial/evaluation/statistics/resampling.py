"""Subject-level resamples, and every count that the metrics need under each of them.

A resample is a column of weights, one per subject. Each count is linear in the weights, so a run is one sparse matrix
and its resamples are one product with it. Shapes use G groups, K classes and D = 1 + resamples draws, of which draw 0
is the data as observed. A cross-validated run has one more draw for each fold: the data without that fold.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse, special

from fairtrial.config.errors import UserError
from fairtrial.evaluation.inputs.predictions import ModelOutput, Split
from fairtrial.evaluation.statistics import ranking

MAX_WEIGHTS = 2_000_000_000  # subjects x resamples, one byte each
MAX_CELLS = 20_000_000  # groups x (classes + calibration bins) x resamples
ECE_BINS = 10
_SEED = 0
_BLOCK = 16  # score levels to a block of the running sum behind AUC
# Products are taken in pieces that fit the processor's cache, so that time grows with the rows and no faster.
_FEW_SUBJECTS = 4096  # the weights of so few fit it whole
_TILE_SUBJECTS = 1024
_TILE_BLOCKS = 8

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # of a sparse matrix: row, subject, value


def draw_weights(subjects: int, resamples: int) -> list[np.ndarray]:
    """How often each subject is drawn, in chunks of [subject, resample].

    The draws are not stratified: strata would freeze each group's prevalence and make intervals of rates too narrow.
    """
    rng = np.random.default_rng(_SEED)
    if subjects > _FEW_SUBJECTS:
        return [_many_draws(rng, subjects, min(512, resamples - start)) for start in range(0, resamples, 512)]
    chunks = []
    for start in range(0, resamples, 128):
        counts = np.empty((min(128, resamples - start), subjects), np.uint8)
        for row in counts:
            row[:] = np.bincount(rng.integers(subjects, size=subjects), minlength=subjects)
        chunks.append(counts.T.astype(np.float32, order="C"))
    return chunks


def _many_draws(rng: np.random.Generator, subjects: int, resamples: int) -> np.ndarray:
    """The same distribution from a table, without a random number and a scattered write for each draw.

    Given their sum, Poisson counts are those of so many uniform draws. Their rate leaves that sum six standard
    deviations short of `subjects`, and the draws that are missing are then made one by one.
    """
    below = special.pdtr(np.arange(20), 1 - 6 / np.sqrt(subjects))
    table = np.repeat(np.arange(20, dtype=np.uint8), np.diff(np.round(below * 2**16), prepend=0).astype(int))
    counts, drawn = np.empty((subjects, resamples), np.uint8), np.zeros(resamples, np.int64)
    for tile in np.split(counts, range(256, subjects, 256)):
        bits = rng.bit_generator.random_raw(-(-tile.size // 4)).view(np.uint16)
        table.take(bits[: tile.size], out=tile.ravel(), mode="wrap")
        drawn += tile.sum(axis=0, dtype=np.uint16)
    short = np.repeat(np.arange(resamples), np.maximum(subjects - drawn, 0))
    np.add.at(counts.ravel(), rng.integers(subjects, size=len(short)) * resamples + short, np.uint8(1))
    return counts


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
    squared_error: np.ndarray  # [G, D]
    residuals: np.ndarray  # [G, bins, D] outcome minus confidence
    pairs: Any = None  # [G, scores, D] all pairs of a positive and a negative of one fold
    precisions: Any = None  # [G, scores, D] the sum over positives of the precision at their scores

    def __post_init__(self) -> None:
        if self.pairs is None:  # of one model, without AUPRC
            positives = self.actual[:, -self.ordered_pairs.shape[1] :]
            object.__setattr__(self, "pairs", positives * (self.actual.sum(axis=1, keepdims=True) - positives))
            object.__setattr__(self, "precisions", np.full(positives.shape, np.nan))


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
        return self._sum(self._matrix([cells], groups * self.classes)).reshape(groups, self.classes, -1)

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
        # A group's rows: misses, false alarms, squared error, residuals, precisions.
        ends = np.cumsum([classes, classes, 1, ECE_BINS, len(targets)])
        start = group * ends[-1]
        predicted = run.predictions[self.case]
        wrong = np.flatnonzero(predicted != self.label)  # errors are fewer than hits
        entries = [
            (start[wrong] + offset, self.subject[wrong], np.ones(len(wrong)))
            for offset in (self.label[wrong], classes + predicted[wrong])
        ]
        if len(run.scores):
            confidence, outcome = confidence_and_outcome(run, self.labels)
            squares = np.square(run.scores - (self.labels == np.c_[targets])).sum(axis=0) / min(len(targets), 2)
            bins = calibration_bins(confidence)[self.case]
            entries.append((start + ends[1], self.subject, squares[self.case]))
            entries.append((start + ends[2] + bins, self.subject, (outcome - confidence)[self.case]))
            members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
            for place, (scores, target) in enumerate(zip(run.scores, targets, strict=True)):
                shares = np.zeros(len(group))
                for own in filter(len, members):
                    shares[own] = ranking.precision_shares(scores[self.case[own]], self.label[own] == target)
                entries.append((start + ends[3] + place, self.subject, shares))
        sums = self._sum(self._matrix(entries, groups * ends[-1])).reshape(groups, ends[-1], -1)
        positives = actual[:, targets]
        if len(run.scores):
            by_class = zip(run.scores, targets, strict=True)
            ordered = np.stack([self._ordered_pairs(*one, group, groups) for one in by_class], axis=1)
        else:
            sums[:, ends[1] :] = np.nan
            ordered = np.full(positives.shape, np.nan)
        misses, false_alarms, squared_error, residuals, precisions = np.split(sums, ends[:-1], axis=1)
        pairs = positives * (actual.sum(axis=1, keepdims=True) - positives)
        return [actual, actual - misses, false_alarms, ordered, squared_error[:, 0], residuals, pairs, precisions]

    def _matrix(self, entries: list[Entries], rows: int) -> sparse.coo_array:
        row, subject, value = (np.concatenate(part) for part in zip(*entries, strict=True))
        return sparse.coo_array((value, (row.astype(np.int32), subject)), shape=(rows, self.subjects))

    def _sum(self, matrix: sparse.coo_array) -> np.ndarray:
        """[row, D]. The observed sums are exact; resamples only feed a variance, for which float32 is ample."""
        columns = sparse.csc_array((matrix.data.astype(np.float32), matrix.coords), matrix.shape)
        parts = [slice(start, start + _TILE_SUBJECTS) for start in range(0, self.subjects, _TILE_SUBJECTS)]
        tiles = [(part, _columns(columns, part)) for part in parts]
        resampled = [
            sum((tile @ weights[part].astype(np.float32, copy=False)).astype(float) for part, tile in tiles)
            for weights in self._weights
        ]
        return np.column_stack([matrix @ np.ones(self.subjects), *resampled])

    def _ordered_pairs(self, scores: np.ndarray, target: int, group: np.ndarray, count: int) -> np.ndarray:
        """[G, D]: `ranking.ordered_pairs` of one class, for all groups and draws at once."""
        matrix, first_blocks, height = self._ranking(scores, target, group, count)
        observed = (matrix @ np.ones(self.subjects)).reshape(-1, height, 1)
        rows = sparse.csr_array((matrix.data.astype(np.float32), matrix.coords), matrix.shape)
        products: Iterable[Iterable[np.ndarray]]
        if self.subjects <= _FEW_SUBJECTS:
            products = ([rows @ weights] for weights in self._weights)
        else:
            tiles = [_compact(rows, start, start + height) for start in range(0, rows.shape[0], height)]
            products = (
                (tile @ weights.take(used, axis=0).astype(np.float32) for used, tile in tiles)
                for weights in self._weights
            )
        return np.hstack([_count_pairs(levels, first_blocks) for levels in chain([observed], products)])

    def _ranking(
        self, scores: np.ndarray, target: int, group: np.ndarray, count: int
    ) -> tuple[sparse.coo_array, np.ndarray, int]:
        """A matrix to [tile, step in a block, negatives or positives, block]; each group's first block; a tile's rows.

        Positives with no negative between them form one level. A negative counts towards the first level above it, or
        half towards each of a tied level and the next, so a running sum gives the negatives below each level.
        """
        span = len(scores)
        key = group * span + np.unique(scores, return_inverse=True)[1][self.case]
        order = np.argsort(key)
        key, group, subject = key[order], group[order], self.subject[order]
        positive = self.label[order] == target
        keys, negative_keys = key[positive], key[~positive]
        standing = (
            np.searchsorted(negative_keys, keys) + np.searchsorted(negative_keys, keys, "right") + group[positive]
        )
        opens = np.diff(standing, prepend=-1) > 0
        level_keys, level_groups = keys[opens], group[positive][opens]

        # Each group has whole blocks, with at least one spare level for the negatives above all its positives.
        levels = np.bincount(level_groups, minlength=count)
        blocks = levels // _BLOCK + 1
        first_blocks, total = np.cumsum(blocks) - blocks, int(blocks.sum())
        per_tile = total if self.subjects <= _FEW_SUBJECTS else _TILE_BLOCKS
        height = 2 * _BLOCK * per_tile
        shift = first_blocks * _BLOCK - (np.cumsum(levels) - levels)

        def rows(level: np.ndarray, groups: np.ndarray, side: int) -> np.ndarray:
            block, step = np.divmod(level + shift[groups], _BLOCK)
            tile, block = np.divmod(block, per_tile)
            return tile * height + (2 * step + side) * per_tile + block

        below, above = (np.searchsorted(level_keys, negative_keys, side) for side in ("left", "right"))  # type: ignore[call-overload]
        tied, groups, subjects = below != above, group[~positive], subject[~positive]
        entries = [
            (rows(np.cumsum(opens) - 1, group[positive], 1), subject[positive], np.ones(len(keys))),
            (rows(above, groups, 0), subjects, np.where(tied, 0.5, 1)),
            (rows(below[tied], groups[tied], 0), subjects[tied], np.full(tied.sum(), 0.5)),
        ]
        return self._matrix(entries, height * -(-total // per_tile)), first_blocks, height


def _columns(matrix: sparse.csc_array, part: slice) -> sparse.csc_array:
    """`matrix[:, part]`, without a copy."""
    ends = matrix.indptr[part.start : part.stop + 1]
    held = slice(ends[0], ends[-1])
    return sparse.csc_array((matrix.data[held], matrix.indices[held], ends - ends[0]), (matrix.shape[0], len(ends) - 1))


def _compact(matrix: sparse.csr_array, start: int, stop: int) -> tuple[np.ndarray, sparse.csr_array]:
    """The column of each entry in these rows, and the rows with a column for each entry."""
    ends = matrix.indptr[start : stop + 1]
    held, count = slice(ends[0], ends[-1]), ends[-1] - ends[0]
    tile = sparse.csr_array(
        (matrix.data[held], np.arange(count, dtype=ends.dtype), ends - ends[0]), (stop - start, count)
    )
    return matrix.indices[held], tile


def _count_pairs(tiles: Iterable[np.ndarray], first_blocks: np.ndarray) -> np.ndarray:
    """Sum over each group's levels of (positives at the level) x (negatives up to it), as [G, draws].

    A running sum in blocks takes a few wide additions, where `cumsum` takes one per element.
    """
    pairs, positives_by_block, earlier_by_block = [], [], []
    carried = np.zeros(1)
    for tile in tiles:
        negatives, positives = tile.reshape(_BLOCK, 2, -1, tile.shape[1]).swapaxes(0, 1)
        for step in range(1, _BLOCK):
            negatives[step] += negatives[step - 1]
        running = carried + np.cumsum(negatives[-1], axis=0, dtype=float)
        carried, earlier, block_positives = running[-1], running - negatives[-1], positives.sum(axis=0)
        pairs.append(np.einsum("sbd,sbd->bd", negatives, positives) + earlier * block_positives)
        positives_by_block.append(block_positives)
        earlier_by_block.append(earlier)
    # The running sum passed through earlier groups, whose negatives are no part of this group's pairs.
    foreign = np.vstack(earlier_by_block)[first_blocks]
    group_positives = np.add.reduceat(np.vstack(positives_by_block), first_blocks, dtype=float)
    return np.add.reduceat(np.vstack(pairs), first_blocks) - foreign * group_positives
