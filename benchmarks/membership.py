"""Whether a site's sums tell that an image is among its own: `python membership.py MODEL SIZE MEDMNIST.npz`.

Each figure is the AUC with which a score tells a site's images from others of the same data set; 0.5 is chance.
"""

import sys

import numpy as np
from scipy.stats import mannwhitneyu

from fairtrial.models.frozen import FrozenEncoder
from fairtrial.models.settings import Pretrained

OUTSIDERS, DRAWS = 1000, 3
SITES = (0.5, 1, 2, 3, 5, 10, 20)  # images for each feature
CELLS = (0.01, 0.1, 0.25, 0.5, 1, 2)


def features_of(model: str, size: int, path: str) -> tuple[np.ndarray, np.ndarray]:
    arrays = np.load(path)
    images, labels = (
        np.concatenate([arrays[f"{split}_{what}"] for split in ("train", "val", "test")])
        for what in ("images", "labels")
    )
    _, distinct = np.unique(images.reshape(len(images), -1), axis=0, return_index=True)
    encoder = FrozenEncoder(Pretrained(model=model), size, images, [])
    return encoder.unstored_features(distinct).astype(np.float64), labels[distinct, 0]


def auc(inside: np.ndarray, outside: np.ndarray) -> float:
    return mannwhitneyu(inside, outside).statistic / len(inside) / len(outside)


def inverse(features: np.ndarray) -> np.ndarray:
    """Of X'X. With the small ridge, what lies outside the span of the images gets a huge leverage."""
    gram = features.T @ features
    return np.linalg.inv(gram + 1e-10 * np.trace(gram) / len(gram) * np.eye(len(gram)))


def leverage(candidates: np.ndarray, inverted: np.ndarray) -> np.ndarray:
    return ((candidates @ inverted) * candidates).sum(1)


def of_site(features: np.ndarray, count: int, rng: np.random.Generator) -> list[float]:
    """From X'X alone; with as many like images to compare with; and the largest leverage of the site's own."""
    outside, site, rest = np.split(rng.permutation(features), [OUTSIDERS, OUTSIDERS + count])
    candidates, own = (site[:OUTSIDERS], outside), inverse(site)
    alone, compared = auc(*(-leverage(one, own) for one in candidates)), np.nan
    if len(rest) >= count:
        other = inverse(rest[:count])
        compared = auc(*(leverage(one, other) / leverage(one, own) for one in candidates))
    return [alone, compared, leverage(site, own).max()]


def of_cell(features: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator) -> float:
    """A cell of the commonest class, in a site of ten images for each feature, against others of that class."""
    order = rng.permutation(len(labels))
    same = order[labels[order] == np.bincount(labels).argmax()]
    cell, outside = same[:count], same[count : count + OUTSIDERS]
    others = order[~np.isin(order, same[: count + OUTSIDERS])][: 10 * features.shape[1] - count]
    direction = inverse(features[np.r_[cell, others]]) @ features[cell].sum(0)
    return auc(features[cell] @ direction, features[outside] @ direction)


if __name__ == "__main__":
    features, labels = features_of(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    width, rng = features.shape[1], np.random.default_rng(0)
    print(f"{len(features):,} images, {width} features")
    for ratio in (ratio for ratio in SITES if ratio * width + OUTSIDERS <= len(features)):
        alone, compared, most = np.mean([of_site(features, int(ratio * width), rng) for _ in range(DRAWS)], axis=0)
        print(f"site of {ratio:>4} for each: alone {alone:.2f}, with like images {compared:.2f}, leverage {most:.2f}")
    for ratio in CELLS:
        found = np.mean([of_cell(features, labels, round(ratio * width), rng) for _ in range(DRAWS)])
        print(f"cell of {ratio:>4} for each: {found:.2f}", flush=True)
