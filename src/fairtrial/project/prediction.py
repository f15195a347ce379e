"""Score new images with a saved model of any study."""

from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.studies import registry
from fairtrial.training.result import Result, SavedModel, Tensors
from fairtrial.training.settings import Own
from fairtrial.training.user_files import method_files
from fairtrial.trials.external import scored


def score(card: dict[str, Any], weights: Tensors, cohort: Cohort) -> Result:
    """`cohort` holds only test cases. Nothing in the file is run: a `Method`'s class must be in `methods/`."""
    if card["study"] not in registry.STUDIES:
        raise UserError(f"the model is of the unknown study '{card['study']}': upgrade fairtrial")
    study = registry.load(card["study"])
    settings = parse(study.kind, card["settings"], "the model's settings")
    if (own := settings.user_code()) and not settings.own:
        _require_same_method(own, card.get("own_files", {}))
    try:
        return scored(study, settings, SavedModel(card, weights), cohort)
    except (ValueError, RuntimeError) as error:
        if "do not fit" not in str(error) and "state_dict" not in str(error):
            raise
        raise UserError(f"the model's weights do not fit its settings; did an own method add layers? {error}") from None


def _require_same_method(own: Own, trained_with: dict[str, str]) -> None:
    """A model file brings no code. Its class comes from this project, if the files there are what trained it."""
    module, here = own.function.partition(":")[0].replace(".", "/"), method_files(own)
    source = f"{module}/__init__.py" if f"{module}/__init__.py" in trained_with else f"{module}.py"
    for file in [source, *sorted(here.keys() & trained_with.keys())]:
        if file not in here or here[file] != trained_with.get(file):
            raise UserError(
                f"this model is a {own.function}, and {file} {'has changed' if file in here else 'is not here'}. "
                "Run this in the model's project, with your method's files as they were in training"
            )
