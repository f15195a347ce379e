"""What a page and its exports need to know, whether it comes from a trial or from an audited table."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fairtrial.evaluation.predictions import Predictions, Split
from fairtrial.evaluation.results import Evaluation
from fairtrial.evaluation.settings import JudgeSettings
from fairtrial.remarks import Remark

CURVE_ARMS = 4
AT_HALF = "a score of at least 0.5"


class Judged(ABC):
    evaluation: Evaluation
    judge: JudgeSettings
    classes: list[str]  # under the user's own names
    subjects = "patients"  # what a subject is

    @property
    @abstractmethod
    def predictions(self) -> Predictions | None: ...

    @property
    @abstractmethod
    def arms(self) -> list[str]: ...

    @abstractmethod
    def caveats(self) -> list[Remark]:
        """What a reader must know before any figure."""

    @abstractmethod
    def methods(self) -> Iterator[str]:
        """The sentences of the methods paragraph."""

    @abstractmethod
    def operating_point(self, condition: str, arm: str) -> str:
        """How an arm of the predictions turned its scores into classes."""

    @cached_property
    def headline_arms(self) -> list[str]:
        """The arms that claims name, or else the first few."""
        claimed = self.evaluation.comparisons.query("claim != ''")[["arm", "control"]].to_numpy().ravel()
        return list(dict.fromkeys([arm for arm in claimed if arm in self.arms] or self.arms))[:CURVE_ARMS]

    def test_cases(self, condition: str) -> Split | None:
        conditions = self.predictions.conditions if self.predictions else []
        return next((one.test for one in conditions if one.name == condition), None)

    def positives(self, condition: str, attribute: str, group: str) -> int | None:
        """How many of a group's test cases have the finding."""
        if (test := self.test_cases(condition)) is None or len(self.classes) != 2:
            return None
        if not attribute:
            return int(test.labels.sum())
        own = test.attributes[attribute]
        return int(np.sum(test.labels[own.codes == own.groups.index(group)]))
