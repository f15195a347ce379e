"""Apply a trial's fitted models, unchanged, to cohorts that they have never seen."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fairtrial import layout
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.overlap import class_order, require_apart
from fairtrial.errors import UserError
from fairtrial.fingerprints import code_digest, digest
from fairtrial.text.files import Vectors
from fairtrial.text.new_cases import vectors_for
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.result import Result
from fairtrial.training.runs import Run
from fairtrial.training.settings import Arm
from fairtrial.training.study import SavedModel, Study


@dataclass(frozen=True)
class ExternalTest:
    """A cohort whose cases are all test cases, with the classes of the trial's own."""

    name: str
    cohort: Cohort

    @classmethod
    def of(cls, name: str, cohort: Cohort, internal: Cohort, *, own_ids: bool) -> "ExternalTest":
        try:
            order = class_order(internal, cohort)
            require_apart(internal, cohort, own_ids=own_ids)
        except UserError as error:
            raise UserError(f"the external cohort {name}: {error}") from None
        cases = cohort.cases.assign(label=order[cohort.cases["label"]], split="test")
        return cls(name, Cohort(cohort.images, cases, cohort.card | {"classes": internal.classes}))

    @classmethod
    def read(cls, name: str, internal: Cohort) -> "ExternalTest":
        cohort, path = Cohort.read(layout.COHORTS / name), layout.EXTERNAL / f"{name}.json"
        record = json.loads(path.read_bytes())
        if record["digest"] != cohort.digest:
            raise UserError(f"the cohort {name} has changed since {path} was written: run `dvc repro` again")
        return cls.of(name, cohort, internal, own_ids=record["own_ids"])

    @cached_property
    def data(self) -> Data:
        return Data.blind(self.cohort)

    @cached_property
    def _vectors(self) -> dict[str, Vectors]:
        return {}

    def result(self, run: Run, fitted: Result) -> Result:
        """From the store if it is there."""
        card = {"seed": run.job.seed, **fitted.about}
        settings = run.study.kind.model_validate(card["settings"])  # in a sweep, those that were chosen

        def compute() -> Result:
            return scored(run.study, settings, SavedModel(card, fitted.weights), self.cohort, self._vectors)

        # Training a run again on another machine may give other weights under the same key.
        model = [run.key, digest(fitted.scores.round(9).tolist())]
        notes = self.cohort.cases["note"].tolist()
        return run.job.once(digest(model, self.data.digest, notes, code_digest(Path(__file__))), compute)

    def summary(self) -> dict[str, Any]:
        """What a report says of it."""
        cases = self.cohort.cases
        counts = pd.Series(self.cohort.classes).iloc[cases["label"]].value_counts()
        return {
            "cases": len(cases),
            "subjects": cases["subject"].nunique(),
            "classes": {name: int(counts.get(name, 0)) for name in self.cohort.classes},
            "attributes": self.cohort.attributes,
            "remarks": self.cohort.card["remarks"],
        }


def scored(
    study: Study, settings: Arm, model: SavedModel, cohort: Cohort, vectors: dict[str, Vectors] | None = None
) -> Result:
    """A model's scores for a cohort of test cases. `vectors` keeps the cohort's reports from call to call."""
    if study.with_text and (reporter := settings.reporter()) is not None:
        vectors = {} if vectors is None else vectors
        if (key := digest(model.card["text"])) not in vectors:
            vectors[key] = vectors_for(cohort, model.card["text"])
        study = study.with_text({reporter or "own": vectors[key]})
    if study.predict is None:
        raise UserError(f"the study {study.name} cannot score new images")
    job = Job(settings.model_copy(update={"attribute": None}), model.card.get("seed", 0), Data.blind(cohort), "predict")
    return study.predict(job, model)
