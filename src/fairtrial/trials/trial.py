"""One study on one cohort, with all that its runs read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config import layout
from fairtrial.storage.code import require_unchanged
from fairtrial.storage.text_files import Vectors
from fairtrial.training.settings import Arm, Train
from fairtrial.training.targets import Target, target_of
from fairtrial.trials import keys
from fairtrial.trials.design import Design
from fairtrial.trials.external_cohort import ExternalCohort

if TYPE_CHECKING:
    from fairtrial.training.study import Study


@dataclass(frozen=True)
class Trial:
    name: str  # of the study
    kind: type[Arm]
    load: Callable[[], "Study"]  # it imports torch, so it is not called while every run is stored
    train: Train
    cohort: Cohort
    vectors: Mapping[str, Vectors] = field(default_factory=dict)  # of each reporter
    external: Sequence[ExternalCohort] = ()

    @classmethod
    def of(cls, study: "Study", train: Train, cohort: Cohort, **further: Any) -> "Trial":
        return cls(study.name, study.kind, lambda: study, train, cohort, **further)

    @classmethod
    def read(cls, name: str, kind: type[Arm], train: Train, cohort: str, external: Sequence[str] = ()) -> "Trial":
        """From the outputs of the stages before it."""
        own = Cohort.read(layout.COHORTS / cohort)
        paths = sorted((layout.VECTORS / cohort).glob("[!.]*.safetensors")) if kind.READS_TEXT else []
        vectors = {path.stem: Vectors.read(path) for path in paths}
        tests = [ExternalCohort.read(other, own) for other in external]
        return cls(name, kind, partial(study_of, kind), train, own, vectors, tests)

    @cached_property
    def study(self) -> "Study":
        study = self.load()
        require_unchanged(keys.study_files(self.kind))
        return study.with_text(self.vectors) if study.with_text and self.vectors else study

    @cached_property
    def target(self) -> Target:
        return target_of(self.cohort.card)

    @cached_property
    def design(self) -> Design:
        return Design(self.cohort, self.train)


def study_of(kind: type[Arm]) -> "Study":
    """It lies beside its settings."""
    return import_module(kind.__module__.removesuffix("settings") + "study").STUDY
