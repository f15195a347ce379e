"""Make a project around a user's table and its images or features, check it, and leave nothing behind if that fails."""

import os
import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from fairtrial.cohorts.settings import Manifest
from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.pipeline.links import link
from fairtrial.pipeline.template import lay_out
from fairtrial.pipeline.validation import links_to_folders, open_project
from fairtrial.project import starter
from fairtrial.project.forecast import training_seconds
from fairtrial.project.resources import inspect_resources
from fairtrial.project.survey import Headers, Survey, survey
from fairtrial.training import devices

OTHER_STAGES = 60  # seconds, roughly, to start the stages, judge and report


def create(
    folder: Path,
    table: Path,
    headers: Headers,
    positive: list[str],
    models: list[str],
    image_size: int | None,
    folds: int | None,
) -> Iterator[str]:
    """Yields what the user should read."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder: choose a new name for the project")
    if folds == 1:
        raise UserError("--folds takes 2 or more, or 0 for one fixed split")
    table = Path(os.path.abspath(table))  # noqa: PTH100 - a table that is a link lies where the link is
    found = survey(table, headers, positive, with_folds=bool(folds))
    precision = "bfloat16" if devices.has_bfloat16() else "float32"
    if headers.features:
        inputs = starter.given_features(headers.features)
    else:
        if not models:
            found.choices.append(f"No --model is given, so the model is {starter.DEFAULT_MODEL}.")
        largest = starter.LARGEST_ON_CPU if devices.device().type == "cpu" else starter.LARGEST_ON_GPU
        inputs = starter.backbones(models, image_size, largest, found.choices)
        found.choices.append(f"Features are computed in {precision}, which is the faster precision on this machine.")
    yield from found.choices
    with _removed_on_failure(folder):
        dataset = table.parent.resolve()
        if headers.features:  # the table's folder may hold any amount of other data, which DVC would have to hash
            link(folder / (dataset := layout.RAW / "table") / table.name, table)
            yield f"The project reads the features where they are, and the table through a link in {dataset}."
        elif images := _images_apart(folder, table, found):
            dataset, found.settings["images"] = layout.RAW / starter.NAME, images
            link(folder / dataset / table.name, table)
            yield f"The project reads the images in {images}, and the table through a link in {dataset}."
        lay_out(folder)
        params = starter.Starter(found, dataset, inputs, folds, precision)
        (folder / layout.PARAMS).write_text(params.text(), encoding="utf-8", newline="\n")
        with chdir(folder):
            project = open_project()
            yield from inspect_resources(project)
            project.require_no_problems()
            minutes = round((training_seconds(project) + OTHER_STAGES) / 60)
    verdict = "No problem found."
    if found.unit != "patient":
        unit = "case" if headers.features and found.unit == "image" else found.unit
        verdict = (
            f"The project is ready, but it goes by {unit}, for want of patient ids: one patient may recur in "
            "training and test, which would make the results look too good. If you have ids, name them with --subject."
        )
    yield f"{verdict} The trial will take about {minutes:,} min on this machine."
    if minutes > 15 and params.image_size > 112:
        yield "Half the `image_size` would take about a quarter of that."


def _images_apart(folder: Path, table: Path, found: Survey) -> str | None:
    """The cohort's `images` as an absolute path, if the table's whole folder cannot be the data set.

    DVC cannot depend on a folder that holds its own outputs, and does not look into linked subfolders.
    """
    settings, beside = Manifest(dataset=starter.NAME, **found.settings), table.parent.resolve()
    if settings.images_elsewhere(beside):
        return settings.images
    linked = list(links_to_folders(beside))
    if not linked and not folder.resolve().is_relative_to(beside):
        return None
    if not all(Path(file).is_relative_to(table.parent) for file in found.cases["file"]):
        raise UserError(f"the images are in a zip: unpack it, or keep projects and links to folders out of {beside}")
    if settings.images:
        return (beside / settings.images).as_posix()
    holding = (one for one in linked if found.cases["path"].str.startswith(f"{one.relative_to(beside)}/").all())
    return next(holding, beside).as_posix()


@contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    """The folder was absent or empty, so all in it is ours. Links are removed, and not what they lead to."""
    existed, whole = folder.exists(), folder.resolve()
    try:
        yield
    except BaseException:
        for made in list(whole.iterdir()) if existed else [whole]:
            if made.is_dir():
                shutil.rmtree(made)
            else:
                made.unlink(missing_ok=True)
        raise
