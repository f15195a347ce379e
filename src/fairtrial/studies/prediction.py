"""Score new images with a saved model of any study."""

from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.errors import UserError
from fairtrial.settings import parse
from fairtrial.studies import registry
from fairtrial.text.new_cases import vectors_for
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.result import Result, Tensors
from fairtrial.training.study import SavedModel


def score(card: dict[str, Any], weights: Tensors, cohort: Cohort) -> Result:
    """`cohort` holds only test cases. A model's `own` function is never imported: a file cannot run code."""
    if card["study"] not in registry.STUDIES:
        raise UserError(f"the model is of the unknown study '{card['study']}': upgrade fairtrial")
    study = registry.load(card["study"])
    settings = parse(study.kind, card["settings"], "the model's settings")
    if study.with_text and (reporter := settings.reporter()) is not None:
        study = study.with_text({reporter or "own": vectors_for(cohort, card["text"])})
    if study.predict is None:
        raise UserError(f"the study {study.name} cannot score new images")
    job = Job(settings.model_copy(update={"attribute": None}), card.get("seed", 0), Data.blind(cohort), "predict")
    try:
        return study.predict(job, SavedModel(card, weights))
    except (ValueError, RuntimeError) as error:
        if "do not fit" not in str(error) and "state_dict" not in str(error):
            raise
        raise UserError(f"the model's weights do not fit its settings; did an own method add layers? {error}") from None
