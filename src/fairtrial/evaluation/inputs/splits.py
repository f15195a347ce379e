"""Checked predictions, as runs on one shared list of cases."""

from dataclasses import dataclass, field

import numpy as np

from fairtrial.evaluation.inputs.attributes import Attribute
from fairtrial.evaluation.metrics.kinds import Task


@dataclass(frozen=True)
class ModelOutput:
    """The output of one seed's model, or of its folds' models, on the cases of a split."""

    predictions: np.ndarray  # [case]
    scores: np.ndarray  # [score, case]: none, the positive class's, or one per class
    folds: np.ndarray | None = None  # [case]: in cross-validation, the fold whose model scored it

    def equals(self, other: "ModelOutput") -> bool:
        return np.array_equal(self.predictions, other.predictions) and np.array_equal(self.scores, other.scores)


@dataclass(frozen=True)
class Split:
    """The cases of one split, and every run on them."""

    classes: list[str]
    labels: np.ndarray  # [case]
    subjects: np.ndarray  # [case], numbered from 0
    attributes: dict[str, Attribute]
    runs: dict[str, dict[str, ModelOutput]]  # by arm and seed
    task: Task = "classes"  # with `values`, there is one class, and a run's one row of scores holds its values
    clusters: np.ndarray | None = None  # [case], numbered from 0: what is resampled in place of the subjects
    # The findings of a condition number their subjects and clusters together, and so share their resamples. This is
    # how many of those that are resampled they have in all; 0 if this split has them all.
    population: int = 0
    strata: dict[str, Attribute] = field(default_factory=dict)  # the columns that contrasts are adjusted for
    has_sites: bool = False  # whether a column tells several sites apart

    @property
    def folds(self) -> int:
        """Of each seed; 1 without cross-validation."""
        run = next(iter(next(iter(self.runs.values())).values()))
        return 1 if run.folds is None else len(np.unique(run.folds))


@dataclass(frozen=True)
class Condition:
    name: str
    test: Split
    val: Split | None  # only where post-hoc baselines need it
    shared_subjects: int  # test subjects that are also in another split
    cohort: str | None = None  # the external cohort that the test cases are from
    val_by_fold: dict[tuple[str, int], Split] = field(default_factory=dict)  # by seed and fold, in place of `val`
    # A finding, a cut such as `>=2`, or a column of values, on the cases where it is known. Conditions of one title
    # belong together. If none of them is without a finding, their mean stands for the whole task.
    finding: str = ""

    @property
    def title(self) -> str:
        """The value of the column `condition` in the results."""
        return f"{self.name} on {self.cohort}".strip() if self.cohort else self.name


@dataclass(frozen=True)
class Predictions:
    conditions: list[Condition]
    notices: list[str]  # choices made in reading the table, which the user should know of
    skipped: list[str]  # spare columns that could not serve as attributes
    # Those of the notices that say what is judged: findings and cases that were left out, and how subjects are scored.
    scope: list[str] = field(default_factory=list)
    lost_cases: int = 0  # test cases that count for no finding, for want of an output or a label
