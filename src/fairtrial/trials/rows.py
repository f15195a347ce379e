"""A cohort's rows as a run is given them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import SPLITS, Cohort, hash_column
from fairtrial.training.data import Data
from fairtrial.training.settings import Arm
from fairtrial.training.targets import target_of


def grouped_attributes(cohort: Cohort) -> list[str]:
    return [name for name in cohort.attributes if not pd.api.types.is_numeric_dtype(cohort.cases[name])]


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


def features_of(arm: Arm) -> str | None:
    """The name of the given features that it reads. Only some studies have that setting."""
    return getattr(arm, "features", None)


def blind(
    cohort: Cohort, rows: Rows | None = None, columns: Sequence[str] | None = None, features: str | None = None
) -> Data:
    """The cohort without the labels, notes and attributes of its test cases.

    `rows` are by default the cohort's own split, and `columns` the note and every attribute that has groups. Of
    the given features it holds those named `features`, so that no others are in its digest.
    """
    further = [name for name in ("note", *grouped_attributes(cohort)) if columns is None or name in columns]
    cases = cohort.cases[["subject", "label", "image_hash", *further]].copy()
    cases.insert(1, "split", (rows or Rows.stated(cohort)).splits(len(cases)).tolist())
    hidden = ~cases["split"].isin(["train", "val"])
    unknown = target_of(cohort.card).unknown
    cases["label"] = [unknown if hide else label for hide, label in zip(hidden, cases["label"].tolist(), strict=True)]
    cases.loc[hidden, further] = ""
    if features is None:
        return Data(cohort.images, cases, cohort.classes, task=cohort.task)
    cases["image_hash"] = cohort.cases[hash_column(features)]
    return Data(cohort.images, cases, cohort.classes, cohort.features[features], cohort.task)
