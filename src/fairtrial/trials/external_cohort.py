"""A cohort on which a trial's models are only tested."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.overlap import labelled_as, require_apart, require_same_features
from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.training.data import Data
from fairtrial.trials.rows import blind


@dataclass(frozen=True)
class ExternalCohort:
    """A cohort whose cases are all test cases, with the classes, cuts or findings of the trial's own."""

    name: str
    cohort: Cohort

    @classmethod
    def of(cls, name: str, cohort: Cohort, internal: Cohort, *, own_ids: bool) -> Self:
        try:
            relabelled = labelled_as(internal, cohort)
            require_same_features(internal, cohort)
            require_apart(internal, cohort, own_ids=own_ids)
        except UserError as error:
            raise UserError(f"the external cohort {name}: {error}") from None
        return cls(name, replace(relabelled, cases=relabelled.cases.assign(split="test")))

    @classmethod
    def read(cls, name: str, internal: Cohort) -> Self:
        cohort, path = Cohort.read(layout.COHORTS / name), layout.EXTERNAL / f"{name}.json"
        record = json.loads(path.read_bytes())
        if record["digest"] != cohort.digest:
            raise UserError(f"the cohort {name} has changed since {path} was written: run `dvc repro` again")
        return cls.of(name, cohort, internal, own_ids=record["own_ids"])

    @cached_property
    def data(self) -> Data:
        return blind(self.cohort)

    def summary(self) -> dict[str, Any]:
        """What a report says of it."""
        cases = self.cohort.cases
        counts = (self.cohort.marks() == 1).sum()
        return {
            "cases": len(cases),
            "subjects": cases["subject"].nunique(),
            "unit": self.cohort.unit,
            "synthetic": self.cohort.card["synthetic"],
            "classes": {name: int(counts.get(name, 0)) for name in self.cohort.classes},
            "attributes": self.cohort.attributes,
            "remarks": self.cohort.card["remarks"],
        }
