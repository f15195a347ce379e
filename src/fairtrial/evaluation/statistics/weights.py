"""A resample as a column of weights, one per subject; and sums under all resamples as products with those weights."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse, special

_SEED = 0
# Products are taken in pieces that fit the processor's cache, so that time grows with the rows and no faster.
FEW_SUBJECTS = 4096  # the weights of so few fit it whole
_TILE_SUBJECTS = 1024
_DENSE_ROWS = 64  # held at a time

Weights = list[np.ndarray]  # how often each subject is drawn, in chunks of [subject, resample]
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # of a sparse matrix: row, subject, value

_last_drawn: dict[tuple[int, int], Weights] = {}  # the findings of a task ask for the same weights in turn


def draw_weights(subjects: int, resamples: int) -> Weights:
    """The same counts always give the same weights. The last are kept until `release_weights`."""
    if (weights := _last_drawn.get((subjects, resamples))) is None:
        release_weights()
        weights = _last_drawn[subjects, resamples] = _draw(subjects, resamples)
    return weights


def release_weights() -> None:
    _last_drawn.clear()


def _draw(subjects: int, resamples: int) -> Weights:
    """They are not stratified: strata would freeze each group's prevalence and make intervals of rates too narrow."""
    rng = np.random.default_rng(_SEED)
    if subjects > FEW_SUBJECTS:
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


def as_matrix(entries: list[Entries], rows: int, subjects: int) -> sparse.coo_array:
    row, subject, value = (np.concatenate(part) for part in zip(*entries, strict=True))
    return sparse.coo_array((value, (row.astype(np.int32), subject)), shape=(rows, subjects))


def weighted_sums(entries: list[Entries], rows: int, weights: Weights) -> np.ndarray:
    """[row, 1 + resample]. The observed sums are exact; resamples only feed a variance, for which float32 is ample."""
    subjects = len(weights[0])
    matrix = as_matrix(entries, rows, subjects)
    columns = sparse.csc_array((matrix.data.astype(np.float32), matrix.coords), matrix.shape)
    parts = [slice(start, start + _TILE_SUBJECTS) for start in range(0, subjects, _TILE_SUBJECTS)]
    tiles = [(part, _columns(columns, part)) for part in parts]
    resampled = [
        sum((tile @ chunk[part].astype(np.float32, copy=False)).astype(float) for part, tile in tiles)
        for chunk in weights
    ]
    return np.column_stack([matrix @ np.ones(subjects), *resampled])


def dense_sums(rows: Iterator[np.ndarray], weights: Weights) -> np.ndarray:
    """As `weighted_sums`, for rows that have a value for every subject."""
    parts = [slice(start, start + _TILE_SUBJECTS // 4) for start in range(0, len(weights[0]), _TILE_SUBJECTS // 4)]
    if len(weights[0]) <= FEW_SUBJECTS:
        parts = [slice(None)]
    sums = []
    while batch := [row.astype(np.float32) for row in islice(rows, _DENSE_ROWS)]:
        matrix = np.stack(batch)
        resampled = [
            sum(matrix[:, part] @ chunk[part].astype(np.float32, copy=False) for part in parts) for chunk in weights
        ]
        sums.append(np.column_stack([matrix.sum(axis=1, dtype=float), *resampled]))
    return np.vstack(sums)


def _columns(matrix: sparse.csc_array, part: slice) -> sparse.csc_array:
    """`matrix[:, part]`, without a copy."""
    ends = matrix.indptr[part.start : part.stop + 1]
    held = slice(ends[0], ends[-1])
    return sparse.csc_array((matrix.data[held], matrix.indices[held], ends - ends[0]), (matrix.shape[0], len(ends) - 1))
