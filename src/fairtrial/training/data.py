"""What training may see of a cohort: every image, but no label, note or attribute of a test case."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import SPLITS, Cohort
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.storage.digests import digest

UNKNOWN = -1


def grouped_attributes(cohort: Cohort) -> list[str]:
    return [name for name in cohort.attributes if not pd.api.types.is_numeric_dtype(cohort.cases[name])]


@dataclass(frozen=True)
class Groups:
    codes: np.ndarray  # (cases,): an index into `names`, or UNKNOWN
    names: list[str]


@dataclass(frozen=True)
class Rows:
    """The rows of a cohort that a run trains on, validates on and is tested on. Any others play no part."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @classmethod
    def stated(cls, cohort: Cohort) -> "Rows":
        """The split that the cohort was prepared with."""
        return cls(*(np.flatnonzero(cohort.cases["split"] == split) for split in SPLITS))

    @classmethod
    def all_tested(cls, cohort: Cohort) -> "Rows":
        """What the folds of a cross-validation add up to."""
        return cls(np.empty(0, int), np.empty(0, int), np.arange(len(cohort.cases)))

    def splits(self, count: int) -> np.ndarray:
        """The split of each of `count` rows, or "" where it has none."""
        names = np.full(count, "", object)
        for split in SPLITS:
            rows = getattr(self, split)
            if (names[rows] != "").any():
                raise ValueError(f"some {split} rows are in another split too")
            names[rows] = split
        return names


@dataclass(frozen=True)
class Data:
    images: np.ndarray  # (cases, side, side, 3) uint8
    cases: pd.DataFrame  # subject, split, label, note, image_hash and the attributes that have groups
    classes: list[str]

    @classmethod
    def blind(cls, cohort: Cohort, rows: Rows | None = None) -> "Data":
        """`rows` are by default the cohort's own split. From here on, nothing reads that split."""
        grouped = grouped_attributes(cohort)
        cases = cohort.cases[["subject", "label", "note", "image_hash", *grouped]].copy()
        cases.insert(1, "split", (rows or Rows.stated(cohort)).splits(len(cases)).tolist())
        hidden = ~cases["split"].isin(["train", "val"])
        cases.loc[hidden, "label"] = UNKNOWN
        cases.loc[hidden, ["note", *grouped]] = ""
        return cls(cohort.images, cases, cohort.classes)

    @cached_property
    def digest(self) -> str:
        return digest(self.classes, self.cases.to_dict("list"))

    @cached_property
    def pixel_digest(self) -> str:
        """Of the images alone, whatever their labels and splits."""
        return digest(self.cases["image_hash"].tolist())

    @cached_property
    def labels(self) -> np.ndarray:
        return self.cases["label"].to_numpy(np.int64)

    @cached_property
    def train(self) -> np.ndarray:
        return np.flatnonzero(self.cases["split"] == "train")

    @cached_property
    def val(self) -> np.ndarray:
        return np.flatnonzero(self.cases["split"] == "val")

    @cached_property
    def scored(self) -> np.ndarray:
        """The rows that a run scores: the validation cases, then the test cases."""
        return np.concatenate([self.val, np.flatnonzero(self.cases["split"] == "test")])

    @property
    def attributes(self) -> list[str]:
        return [name for name in self.cases if name not in ("subject", "split", "label", "note", "image_hash")]

    def groups(self, attribute: str | None) -> Groups:
        if attribute is None:
            return Groups(np.full(len(self.cases), UNKNOWN), [])
        if attribute not in self.cases:
            raise UserError(f"no attribute '{attribute}' has groups ({suggest(attribute, self.attributes)})")
        codes, names = pd.factorize(self.cases[attribute].replace("", None), sort=True)
        return Groups(codes, list(names))


def shuffled(groups: Groups, data: Data, rng: np.random.Generator) -> Groups:
    """The groups dealt anew to the training subjects: the same sizes, and no information."""
    _, first, subject = np.unique(data.cases["subject"].to_numpy()[data.train], return_index=True, return_inverse=True)
    codes = groups.codes.copy()
    codes[data.train] = rng.permutation(codes[data.train][first])[subject]
    return Groups(codes, groups.names)
