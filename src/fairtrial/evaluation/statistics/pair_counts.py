"""`auc.ordered_pairs` for every group under every resample at once.

A group's positives are sorted by score, and those with no negative between them form one level. If P[l] is the weight
of level l's positives, and N[l] that of the negatives just below it, the pairs are the sum of P x cumsum(N). P and N
are linear in the weights, so one sparse product gives them for many resamples.

Levels lie in blocks, as a running sum in blocks takes a few wide additions, where `cumsum` takes one per element.
Blocks lie in tiles that fit the processor's cache. A tile's rows are [step in a block, N or P, block].
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fairtrial.evaluation.statistics.weights import FEW_SUBJECTS, Entries, Weights, as_matrix

_STEPS = 16  # levels to a block
_TILE_BLOCKS = 8


def ordered_pairs(
    ranks: np.ndarray, positive: np.ndarray, group: np.ndarray, subject: np.ndarray, groups: int, weights: Weights
) -> np.ndarray:
    """[group, 1 + resample]. The four arrays run over the groups' members; equal scores have equal `ranks`."""
    subjects = len(weights[0])
    negatives, positives, blocks = _levels(ranks, positive, group, subject, groups)
    first_blocks = np.cumsum(blocks) - blocks
    tile_blocks = int(blocks.sum()) if subjects <= FEW_SUBJECTS else _TILE_BLOCKS
    tile_rows, tile_count = 2 * _STEPS * tile_blocks, -(-int(blocks.sum()) // tile_blocks)

    entries = []
    for side, (level, owner, share) in enumerate([negatives, positives]):
        block, step = np.divmod(level, _STEPS)
        tile, block = np.divmod(block, tile_blocks)
        entries.append((tile * tile_rows + (2 * step + side) * tile_blocks + block, owner, share))
    matrix = as_matrix(entries, tile_count * tile_rows, subjects)

    observed = (matrix @ np.ones(subjects)).reshape(tile_count, tile_rows, 1)
    counts = [_count(observed, first_blocks)]
    rows = sparse.csr_array((matrix.data.astype(np.float32), matrix.coords), matrix.shape)
    if subjects <= FEW_SUBJECTS:
        counts += [_count([rows @ chunk], first_blocks) for chunk in weights]
    else:  # a tile reads only the weights of its own subjects
        tiles = [_compact(rows, start, start + tile_rows) for start in range(0, rows.shape[0], tile_rows)]
        for chunk in weights:
            products = (tile @ chunk.take(own, axis=0).astype(np.float32) for own, tile in tiles)
            counts.append(_count(products, first_blocks))
    return np.hstack(counts)


def _levels(
    ranks: np.ndarray, positive: np.ndarray, group: np.ndarray, subject: np.ndarray, groups: int
) -> tuple[Entries, Entries, np.ndarray]:
    """The entries of N and of P, with levels for rows; and each group's number of blocks."""
    key = group * (ranks.max() + 1) + ranks  # sorts by group, and then by score
    order = np.argsort(key)
    positives, negatives = order[positive[order]], order[~positive[order]]
    positive_keys, negative_keys = key[positives], key[negatives]

    # A positive opens a level if the group, or the negatives below it or tied with it, differ from the last one's.
    below = np.searchsorted(negative_keys, positive_keys, "left")
    not_above = np.searchsorted(negative_keys, positive_keys, "right")
    opens = np.diff(below + not_above + group[positives], prepend=-1) > 0
    level_keys = positive_keys[opens]

    # Each group has whole blocks, with at least one spare level for the negatives above all its positives.
    levels = np.bincount(group[positives][opens], minlength=groups)
    blocks = levels // _STEPS + 1
    shift = (np.cumsum(blocks) - blocks) * _STEPS - (np.cumsum(levels) - levels)
    of_positives = np.cumsum(opens) - 1 + shift[group[positives]], subject[positives], np.ones(len(positives))

    # A negative counts towards the first level above it, or half towards each of a tied level and the next.
    reached = np.searchsorted(level_keys, negative_keys, "left") + shift[group[negatives]]
    above = np.searchsorted(level_keys, negative_keys, "right") + shift[group[negatives]]
    tied = reached != above
    of_negatives = (
        np.concatenate([above, reached[tied]]),
        subject[np.concatenate([negatives, negatives[tied]])],
        np.concatenate([np.where(tied, 0.5, 1), np.full(tied.sum(), 0.5)]),
    )
    return of_negatives, of_positives, blocks


def _compact(matrix: sparse.csr_array, start: int, stop: int) -> tuple[np.ndarray, sparse.csr_array]:
    """The column of each entry in these rows, and the rows with a column for each entry."""
    ends = matrix.indptr[start : stop + 1]
    held, count = slice(ends[0], ends[-1]), ends[-1] - ends[0]
    columns = np.arange(count, dtype=ends.dtype)
    return matrix.indices[held], sparse.csr_array((matrix.data[held], columns, ends - ends[0]), (stop - start, count))


def _count(tiles: Iterable[np.ndarray], first_blocks: np.ndarray) -> np.ndarray:
    """Each group's sum of P x cumsum(N), as [group, draw], from tiles of [row, draw]."""
    pairs, positives_by_block, earlier_by_block = [], [], []  # each [block, draw]
    carried = np.zeros(1)  # the negatives of all earlier tiles
    for tile in tiles:
        negatives, positives = tile.reshape(_STEPS, 2, -1, tile.shape[1]).swapaxes(0, 1)  # [step, block, draw]
        for step in range(1, _STEPS):
            negatives[step] += negatives[step - 1]
        running = carried + np.cumsum(negatives[-1], axis=0, dtype=float)
        earlier = running - negatives[-1]  # the negatives of all earlier blocks
        carried, block_positives = running[-1], positives.sum(axis=0)
        pairs.append(np.einsum("sbd,sbd->bd", negatives, positives) + earlier * block_positives)
        positives_by_block.append(block_positives)
        earlier_by_block.append(earlier)
    # The running sum passed through earlier groups, whose negatives are no part of this group's pairs.
    foreign = np.vstack(earlier_by_block)[first_blocks]
    group_positives = np.add.reduceat(np.vstack(positives_by_block), first_blocks, dtype=float)
    return np.add.reduceat(np.vstack(pairs), first_blocks) - foreign * group_positives
