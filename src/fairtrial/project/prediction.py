"""Score new images with a saved model of any study."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.features.files import ArrayFile, open_features
from fairtrial.cohorts.features.writing import layout_of, require_same_layout
from fairtrial.cohorts.new_images import is_table, read_images, rows_of
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.settings import parse
from fairtrial.project.prediction_table import GivenTable
from fairtrial.studies import registry
from fairtrial.training.result import Result, SavedModel, Tensors
from fairtrial.training.settings import Own
from fairtrial.training.targets import for_card, target_of
from fairtrial.training.user_files import method_files
from fairtrial.trials.external import scored


def new_cases(
    path: Path,
    features: Path | None,
    card: dict[str, Any],
    named: dict[str, str],
    keep: list[str],
    *,
    skip: bool,
    encoding: str | None,
) -> tuple[Source, GivenTable | None]:
    """What the model is to score, and the user's table if there is one. `named` has the user's column for each role."""
    name = card["settings"].get("features")
    if features and not name:
        raise UserError("--features: this model reads images, and no given features")
    if features and not is_table(path):
        raise UserError(f"--features goes with a table of the cases, and {path} is none")
    if name and not features and path.suffix.lower() not in (".npy", ".parquet"):
        raise UserError(f"this model reads the given features {name}: give a table and --features, or that file alone")
    features, given = (features or path) if name else None, None
    if is_table(path):
        given = GivenTable.read(path, card, named, keep, encoding, features)
        columns = {role: column for role, column in given.roles.items() if role in ("image", "text", "subject")}
        files = {name: features} if features else None
        # The rows of one image may each name another finding.
        unread = {"image": None} if target_of(card).EXCLUSIVE else {"image": None, "label": None}
        source = read_images(path, skip=skip, encoding=encoding, columns={**unread, **columns}, features=files)
    elif features and isinstance(file := open_features(features), ArrayFile):
        source = rows_of(name, file)
    else:
        source = read_images(path, skip=skip)
    for one in source.features.values():
        require_same_layout(str(one.path), card["features"], layout_of(one))
    return source, given


def score(card: dict[str, Any], weights: Tensors, cohort: Cohort) -> Result:
    """`cohort` holds only test cases. Nothing in the file is run: a `Method`'s class must be in `methods/`."""
    if card["study"] not in registry.STUDIES:
        raise UserError(f"the model is of the unknown study '{card['study']}': upgrade fairtrial")
    study = registry.load(card["study"])
    settings = parse(study.kind, card["settings"], "the model's settings")
    if (own := settings.user_code()) and not settings.own:
        _require_same_method(own, card.get("own_files", {}))
    cohort = replace(cohort, card=cohort.card | for_card(target_of(card)))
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
