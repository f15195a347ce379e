"""Find images that are copies of each other, though resized, compressed anew, brightened, mirrored or slightly cut.

Each image is set against the one that is most like it in outline. The two are copies if their shapes agree, and so
does their fine detail, which that of two patients does not, however alike their anatomy.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from fairtrial.config.machine import image_threads

SIDE = 32  # of a thumbnail
LEAST_RANK = 5  # a thumbnail with fewer independent rows shows too little to tell a copy from chance
ROUNDING = 6  # the largest singular value that rounding to whole grey levels gives
FREQUENCIES = 12  # of an outline, in each direction
# Correlations. benchmarks/copies.py measures the errors that they give.
SAME_OUTLINE, SAME_SHAPES, SAME_DETAIL = 0.5, 0.92, 0.7
CENTRE = np.s_[:, 6:-6, 6:-6]  # around it lie the rims and frames that a camera gives all its images
ALIGNMENT_STEPS = 4
BLOCK = 512  # images at a time, on each thread
FLIPS = ((1, 1), (1, -1), (-1, 1), (-1, -1))  # the direction of the rows and of the columns


def thumbnail(image: Image.Image) -> np.ndarray:
    """The whole image in grey, whatever its proportions: (SIDE, SIDE) float16. It is black if it shows too little."""
    grey = np.asarray(image.convert("L").convert("F").resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return (grey * (np.linalg.matrix_rank(grey, tol=ROUNDING) >= LEAST_RANK)).astype(np.float16)


def pairs(thumbnails: np.ndarray, others: np.ndarray | None = None) -> np.ndarray:
    """(pairs, 2): the row of an image, and that of its copy among `others`, or else among the rows before it."""
    among_own = others is None
    candidates = thumbnails if others is None else others
    outlines = [_outlines(candidates[start : start + BLOCK]) for start in range(0, len(candidates), BLOCK)]

    def in_block(start: int) -> np.ndarray:
        ours = thumbnails[start : start + BLOCK].astype(np.float32)
        own = _outlines(ours)
        matches = _nearest(own, outlines[: start // BLOCK + 1] if among_own else outlines, ends_with_own=among_own)
        if not len(rows := np.flatnonzero(matches >= 0)):
            return np.zeros((0, 2), int)
        theirs = _flipped_to_match(candidates[matches[rows]].astype(np.float32), own[rows])
        same = _are_copies(ours[rows], theirs) | _are_copies(ours[rows], _aligned(theirs, ours[rows]))
        return np.column_stack([start + rows, matches[rows]])[same]

    with ThreadPoolExecutor(image_threads()) as pool:
        return np.vstack([np.zeros((0, 2), int), *pool.map(in_block, range(0, len(thumbnails), BLOCK))])


def _nearest(own: np.ndarray, blocks: list[np.ndarray], *, ends_with_own: bool) -> np.ndarray:
    """For each outline, the row of the one in `blocks` that is most like it, or -1 if none is."""
    best, matches = np.full(len(own), SAME_OUTLINE), np.full(len(own), -1)
    for place, other in enumerate(blocks):
        alike = _best_correlations(own, other)
        if ends_with_own and place == len(blocks) - 1:
            alike = np.tril(alike, -1)
        top = alike.argmax(axis=1)
        better = (value := alike[np.arange(len(own)), top]) > best
        best[better], matches[better] = value[better], place * BLOCK + top[better]
    return matches


def _flipped_to_match(thumbnails: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    # A flip changes the sign of the odd frequencies.
    signs = [np.outer(down ** np.arange(FREQUENCIES), across ** np.arange(FREQUENCIES)) for down, across in FLIPS]
    flips = np.array(FLIPS)[np.einsum("nij,fij->nf", outlines * _outlines(thumbnails), signs).argmax(axis=1)]
    return np.array([one[::down, ::across] for one, (down, across) in zip(thumbnails, flips, strict=True)])


def _outlines(thumbnails: np.ndarray) -> np.ndarray:
    """The lowest cosine frequencies of what is lighter or darker than its surroundings, as squares of unit length."""
    grey = thumbnails.astype(np.float32)
    contrast = grey - _blurred(grey, 2)
    cosines = np.cos(np.pi * np.outer(np.arange(FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    # The root keeps one strong edge from deciding alone.
    return _unit(cosines @ (np.sign(contrast) * np.sqrt(np.abs(contrast))) @ cosines.T)


def _best_correlations(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """(ours, theirs), under the best of the four flips, for the cost of one."""

    def part(down: int, across: int) -> np.ndarray:
        one, other = (outlines[:, down::2, across::2].reshape(len(outlines), -1) for outlines in (ours, theirs))
        return one @ other.T

    even, odd_across, odd_down, odd = part(0, 0), part(0, 1), part(1, 0), part(1, 1)
    return even + np.maximum(odd_across + np.abs(odd_down + odd), np.abs(odd_down - odd) - odd_across)


def _are_copies(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each pair of thumbnails."""
    shapes = [(grey - _blurred(grey, 3))[CENTRE] for grey in (ours, theirs)]
    one, other = _detail(ours), _detail(theirs)
    detail = np.minimum(_correlation(one, other), _correlation(one[CENTRE], other[CENTRE]))
    return (_correlation(*shapes) > SAME_SHAPES) & (detail > SAME_DETAIL)


def _detail(grey: np.ndarray) -> np.ndarray:
    """The mixed derivative, which is blind to slopes of light and to straight frames. No strong edge outweighs it."""
    steps = np.diff(np.diff(grey, axis=1), axis=2)
    usual = np.median(np.abs(steps), axis=(1, 2), keepdims=True)
    return np.tanh(steps / np.maximum(2 * usual, 1))  # under one grey level, a step is noise


def _correlation(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return (_unit(ours) * _unit(theirs)).sum(axis=(1, 2))


def _aligned(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Each of `moving` under the affine map that lays it best on `fixed` (Lucas and Kanade 1981)."""
    from scipy.ndimage import map_coordinates

    def sampled(images: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The images lie one below the other, so that one call serves them all."""
        places = places.clip(0, SIDE - 1)
        places[:, 0] += SIDE * np.arange(len(images))[:, None]
        return map_coordinates(images.reshape(-1, SIDE), places.transpose(1, 0, 2), order=1)

    def grid(lines: slice) -> np.ndarray:
        """(3, points): row, column and 1."""
        points = np.mgrid[lines, lines].reshape(2, -1)
        return np.vstack([points, np.ones(points.shape[1])])

    sparse, count = slice(3, SIDE - 2, 2), len(fixed)
    points, target, source = grid(sparse), _blurred(fixed, 1), _blurred(moving, 1)
    slopes = [slope[:, sparse, sparse].reshape(count, 1, -1) for slope in np.gradient(target, axis=(1, 2))]
    values = target[:, sparse, sparse].reshape(count, 1, -1)
    # source(map(point)) = gain * (target + slopes . error of the map) + offset, solved by least squares.
    design = np.concatenate([slopes[0] * points, slopes[1] * points, values, np.ones_like(values)], axis=1)
    solver = np.linalg.solve(design @ design.transpose(0, 2, 1) + 1e-3 * np.eye(8), design)
    maps = np.tile(np.eye(2, 3), (count, 1, 1))
    for _ in range(ALIGNMENT_STEPS):
        solution = (solver @ sampled(source, maps @ points)[..., None])[..., 0]
        maps -= (solution[:, :6] / solution[:, 6:7].clip(0.1)).reshape(count, 2, 3)
    return sampled(moving, maps @ grid(slice(0, SIDE))).reshape(fixed.shape)


def _blurred(images: np.ndarray, width: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(SIDE), np.arange(SIDE)) / width) ** 2)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return weights @ images @ weights.T


def _unit(images: np.ndarray) -> np.ndarray:
    return images / np.linalg.norm(images, axis=(1, 2), keepdims=True).clip(1e-6)
