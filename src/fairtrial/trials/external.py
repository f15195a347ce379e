"""Apply a trial's fitted models, unchanged, to cohorts that they have never seen."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fairtrial.cohorts.cohort import Cohort
from fairtrial.storage.code import code_digest, source_digest
from fairtrial.storage.digests import digest
from fairtrial.text import new_cases
from fairtrial.training.result import Result, SavedModel, stored
from fairtrial.training.settings import Arm
from fairtrial.trials.design import run_seed
from fairtrial.trials.external_cohort import ExternalCohort
from fairtrial.trials.operating_point import at_threshold
from fairtrial.trials.rows import blind, features_of
from fairtrial.trials.runs import Run

if TYPE_CHECKING:
    from fairtrial.training.study import Study


def external_result(test: ExternalCohort, run: Run, fitted: Result) -> Result:
    """From the store if it is there."""
    card = {"seed": run_seed(run.seed, run.fold), **fitted.about}
    arm = run.trial.kind.model_validate(card["settings"])  # in a sweep, those that were chosen
    if arm.script:  # it scored them in its one run
        return at_threshold(Result(fitted.weights[test.name]), card.get("threshold"))

    def compute() -> Result:
        return scored(run.trial.study, arm, SavedModel(card | {"threshold": None}, fitted.weights), test.cohort)

    # Training a run again on another machine may give other weights under the same key.
    model = [run.key, digest(fitted.scores.round(9).tolist())]
    code = [source_digest(Path(__file__)), code_digest(Path(new_cases.__file__)) if "text" in card else None]
    key = digest(model, test.data.cases_digest, test.cohort.cases["note"].tolist(), code)
    return at_threshold(stored(key, compute, weights=False), card.get("threshold"))


def scored(study: "Study", arm: Arm, model: SavedModel, cohort: Cohort) -> Result:
    """A model's scores for a cohort of test cases."""
    from fairtrial.training.job import Job

    if study.with_text and (reporter := arm.reporter()) is not None:
        study = study.with_text({reporter or "own": new_cases.vectors_for(cohort, model.card["text"])})
    data = blind(cohort, features=features_of(arm))
    job = Job(arm.model_copy(update={"attribute": None}), model.card.get("seed", 0), data, "predict")
    return at_threshold(replace(study.scores(job, model), weights={}), model.card.get("threshold"))
