"""Apply a trial's fitted models, unchanged, to cohorts that they have never seen."""

from functools import cached_property
from pathlib import Path

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.storage.digests import code_digest, digest
from fairtrial.storage.text_files import Vectors
from fairtrial.text.new_cases import vectors_for
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.result import Result
from fairtrial.training.settings import Arm
from fairtrial.training.study import SavedModel, Study
from fairtrial.trials.external_cohort import ExternalCohort
from fairtrial.trials.runs import Run


class ExternalTest(ExternalCohort):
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
