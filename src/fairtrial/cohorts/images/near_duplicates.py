"""Find photographs that are the same up to size, light, a mirror or a slight shift, where no id names the patient."""

import numpy as np
from PIL import Image

SIDE = 24
# The cosine of two thumbnails' edges. It errs towards linking: a wrong link costs little, and a missed one leaks.
ALIKE = 0.65
BLOCK = 1024  # rows of the matrix of cosines at a time


def thumbnail(image: Image.Image) -> np.ndarray:
    return np.asarray(image.convert("L").resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    """(images, values), of unit length. The root keeps one strong edge, such as a frame, from deciding alone."""
    steps = np.hstack([np.diff(thumbnails, axis=axis).reshape(len(thumbnails), -1) for axis in (1, 2)])
    steps = np.sign(steps) * np.sqrt(np.abs(steps))
    return steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-9)


def alike_pairs(thumbnails: np.ndarray) -> np.ndarray:
    """(pairs, 2): the rows of images that are alike."""
    edges, mirrored = _edges(thumbnails), _edges(thumbnails[:, :, ::-1])
    pairs = []
    for start in range(0, len(edges), BLOCK):
        block = edges[start : start + BLOCK]
        pairs.append(np.argwhere(np.maximum(block @ edges.T, block @ mirrored.T) >= ALIKE) + np.array([start, 0]))
    return np.vstack(pairs)
