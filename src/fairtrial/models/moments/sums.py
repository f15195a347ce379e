"""What a site sends: X'X, and the sum and count of its features in each cell. D is the number of features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

CHUNK = 1024  # cases at a time, so memory does not grow with their number


@dataclass(frozen=True)
class Sums:
    """All in float64. The last group is that of the cases whose group is unknown."""

    gram: np.ndarray  # (D, D)
    features: np.ndarray  # (classes, groups + 1, D)
    counts: np.ndarray  # (classes, groups + 1)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.gram + other.gram, self.features + other.features, self.counts + other.counts)

    def with_groups(self, own: list[str], names: list[str]) -> "Sums":
        """The same sums, with their groups `own` placed among `names`."""
        places = [*map(names.index, own), len(names)]
        features = np.zeros((len(self.counts), len(names) + 1, len(self.gram)))
        counts = np.zeros(features.shape[:2])
        features[:, places], counts[:, places] = self.features, self.counts
        return Sums(self.gram, features, counts)

    def tensors(self) -> dict[str, np.ndarray]:
        """X'X is symmetric, so only its upper triangle is sent."""
        return {"gram": self.gram[_upper(len(self.gram))], "features": self.features, "counts": self.counts}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        width = tensors["features"].shape[2]
        gram = np.zeros((width, width))
        gram[_upper(width)] = gram.T[_upper(width)] = tensors["gram"]
        return cls(gram, tensors["features"], tensors["counts"])


def _upper(width: int) -> np.ndarray:
    return ~np.tri(width, k=-1, dtype=bool)


def sum_batches(batches: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], classes: int, groups: int) -> Sums:
    """One pass over at least one batch of (features, labels, group codes). The code of an unknown group is -1."""
    gram = totals = None
    counts = np.zeros(cells := classes * (groups + 1))
    for features, labels, codes in batches:
        values = np.asarray(features, np.float64)
        if gram is None or totals is None:
            gram, totals = np.zeros((values.shape[1],) * 2), np.zeros((cells, values.shape[1]))
        member = np.arange(cells)[:, None] == labels * (groups + 1) + codes % (groups + 1)  # (cells, cases)
        gram += values.T @ values
        totals += member @ values
        counts += member.sum(1)
    if gram is None or totals is None:
        raise ValueError("there is no batch to sum")
    return Sums(gram, totals.reshape(classes, groups + 1, -1), counts.reshape(classes, groups + 1))


def in_chunks(rows: np.ndarray, size: int = CHUNK) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def in_large_cells(labels: np.ndarray, codes: np.ndarray, subjects: np.ndarray, least: int) -> np.ndarray:
    """Which cases are in a cell of at least so many subjects. The sum of a small cell gives its members away."""
    _, cell = np.unique(np.stack([labels, codes], 1), axis=0, return_inverse=True)
    _, subject = np.unique(subjects, return_inverse=True)
    members = np.unique(np.stack([cell.ravel(), subject], 1), axis=0)
    return np.bincount(members[:, 0])[cell.ravel()] >= least
