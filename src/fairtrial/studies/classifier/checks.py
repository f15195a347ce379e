"""Advice on a classifier's arm. This is no part of a run's key."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairtrial.training.checks import CohortFacts

if TYPE_CHECKING:
    from fairtrial.studies.classifier.settings import Classifier

TO_SAVE_MEMORY = "lower `train.batch_size` or `image_size`, or train fewer `blocks`"
ONE_CLASS_A_CASE = ("group_dro", "adversarial", "moments")


def problems(arm: "Classifier", cohort: CohortFacts) -> Iterator[str]:
    if cohort.task == "findings" and arm.method in ONE_CLASS_A_CASE and not arm.script:
        yield (
            f"the method {arm.method} needs one class for each case, and the cohort has `findings`. Those go with "
            "plain, balance_classes, balance_cells, dfr or a method of your own"
        )
