"""Every study. This holds strings alone and no study imports it, so a new line here changes no run's key."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from fairtrial.training.settings import Arm

if TYPE_CHECKING:  # it imports torch
    from fairtrial.training.study import Study


@dataclass(frozen=True)
class Entry:
    """A study's folder has `settings.py`, and `study.py` with `STUDY`. It may have `report.md`."""

    title: str
    arm_class: str  # in settings.py


STUDIES = {
    "classifier": Entry("Classifier", "Classifier"),
    "fairmoe": Entry("Fair-MoE", "FairMoe"),
    "skewprune": Entry("SkewPrune", "SkewPrune"),
    "fedmme": Entry("FedMME", "FedMme"),
}


def arm_class(name: str) -> type[Arm]:
    return getattr(import_module(f"fairtrial.studies.{name}.settings"), STUDIES[name].arm_class)


def load(name: str) -> "Study":
    from fairtrial.trials.trial import study_of  # it imports pandas, which a check of the params need not wait for

    return study_of(arm_class(name))
