"""Score new images with a saved model of any study."""

from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.studies import registry
from fairtrial.training.result import Result, Tensors
from fairtrial.training.study import SavedModel
from fairtrial.trials.external import scored


def score(card: dict[str, Any], weights: Tensors, cohort: Cohort) -> Result:
    """`cohort` holds only test cases. Nothing in the file is run: a `Method`'s class must be in `methods/`."""
    if card["study"] not in registry.STUDIES:
        raise UserError(f"the model is of the unknown study '{card['study']}': upgrade fairtrial")
    study = registry.load(card["study"])
    settings = parse(study.kind, card["settings"], "the model's settings")
    try:
        return scored(study, settings, SavedModel(card, weights), cohort)
    except (ValueError, RuntimeError) as error:
        if "do not fit" not in str(error) and "state_dict" not in str(error):
            raise
        raise UserError(f"the model's weights do not fit its settings; did an own method add layers? {error}") from None
