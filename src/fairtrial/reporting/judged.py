"""What a page and its exports need to know, whether it comes from a trial or from an audited table."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property

import numpy as np

from fairtrial.config.remarks import Remark
from fairtrial.evaluation.inputs.predictions import Predictions, Split
from fairtrial.evaluation.results import Evaluation, rows_of
from fairtrial.evaluation.rows import judged_claims, warnings_of
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.reporting.units import PLURALS, worded, worded_rows
from fairtrial.training.description import threshold_in_words

CURVE_ARMS = 4
AT_HALF = "a score of at least 0.5"


class Judged(ABC):
    unit: str = "patient"  # what a subject is: a key of `PLURALS`. A subclass sets it before `__init__` runs

    item = "image"  # what a sentence calls one case

    def __init__(self, evaluation: Evaluation, predictions: Predictions, judge: JudgeSettings) -> None:
        self.evaluation, self.predictions, self.judge = evaluation, predictions, judge
        self.estimates = worded_rows(rows_of(evaluation.estimates), self.unit)
        self.comparisons = worded_rows(rows_of(evaluation.comparisons), self.unit)
        self.claims = judged_claims(worded_rows(rows_of(evaluation.claims), self.unit), self.comparisons)
        self.claimed = [row for row in self.comparisons if row.claim]
        self.classes = predictions.conditions[0].test.classes  # under the user's own names
        self.arms = list(dict.fromkeys(arm for condition in predictions.conditions for arm in condition.test.runs))

    @property
    @abstractmethod
    def caveats(self) -> list[Remark]:
        """What a reader must know before any figure."""

    @property
    @abstractmethod
    def methods(self) -> str:
        """The methods paragraph."""

    @abstractmethod
    def operating_point(self, condition: str, arm: str) -> str:
        """How an arm of the predictions turned its scores into classes."""

    def worded(self, text: str) -> str:
        """A sentence about subjects, as one about patients, lesions or images."""
        return worded(text, self.unit)

    @cached_property
    def counted(self) -> str:
        """What a count of subjects is a count of. Where there is no id, the copies of an image count once."""
        copies = self.unit == self.item and any(
            row.subjects != row.cases for row in self.estimates if not row.attribute
        )
        return f"distinct {self.item}s" if copies else PLURALS[self.unit]

    def counts(self, subjects: int, cases: int) -> dict[str, str]:
        """A table's columns of counts. They are one, if each image is a subject."""
        return {self.counted: f"{subjects:,}", f"{self.item}s": f"{cases:,}"}

    def cautions(self, arms: Collection[str]) -> list[Remark]:
        """The caveats; and, if no claim carries them, these arms' warnings."""
        rows = [] if self.claims else [row for row in self.estimates if row.arm in arms]
        return [*self.caveats, *(warning for row in rows for warning in warnings_of(row))]

    def called_by(self, condition: str, arm: str) -> str:
        """The operating point of any arm, or of a post-hoc baseline."""
        if arm not in self.baselines:
            return self.operating_point(condition, arm)
        _, kind = self.baselines[arm]
        if kind.startswith("by_"):
            return f"a threshold for each group of {kind.removeprefix('by_')}, set on validation cases"
        if kind.startswith("at_"):
            return f"the threshold that calls as many validation cases positive as {kind.removeprefix('at_')}"
        targets = {str(metric): target for metric, target in self.judge.operating_point.items()}
        return threshold_in_words({kind: targets[kind]} if kind in targets else kind)

    @cached_property
    def baselines(self) -> dict[str, tuple[str, str]]:
        """Each post-hoc baseline ARM+KIND, with its two parts."""
        added = [arm for arm in dict.fromkeys(row.arm for row in self.estimates) if arm not in self.arms]
        return {
            arm: (base, arm.removeprefix(f"{base}+"))
            for base in sorted(self.judge.posthoc, key=len)  # an arm's own name may hold a +
            for arm in added
            if arm.startswith(f"{base}+")
        }

    @property
    def arms_and_baselines(self) -> list[str]:
        return [*self.arms, *self.baselines]

    @cached_property
    def _claimed_arms(self) -> list[str]:
        return list(dict.fromkeys(arm for row in self.claimed for arm in (row.arm, row.control)))

    @cached_property
    def headline_arms(self) -> list[str]:
        """The arms that claims name, or else the first few."""
        return ([arm for arm in self._claimed_arms if arm in self.arms] or self.arms)[:CURVE_ARMS]

    @cached_property
    def table_arms(self) -> list[str]:
        """For results by group: the arms at the user's stated operating point, and then those that claims name."""
        stated = [arm for arm, (_, kind) in self.baselines.items() if kind in self.judge.operating_point]
        claimed = [arm for arm in self._claimed_arms if arm in self.arms_and_baselines]
        return list(dict.fromkeys([*stated, *(claimed or self.arms)]))[:CURVE_ARMS]

    def test_cases(self, condition: str) -> Split | None:
        """None for an external cohort."""
        return next((one.test for one in self.predictions.conditions if one.name == condition), None)

    def positives(self, condition: str, attribute: str, group: str) -> int | None:
        """How many of a group's test cases have the finding."""
        if (test := self.test_cases(condition)) is None or len(self.classes) != 2:
            return None
        if not attribute:
            return int(test.labels.sum())
        own = test.attributes[attribute]
        return int(np.sum(test.labels[own.codes == own.groups.index(group)]))
