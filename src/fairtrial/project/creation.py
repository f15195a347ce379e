"""Make a project around a user's table and images, check it, and leave nothing behind if that fails."""

import os
import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from fairtrial.config import layout
from fairtrial.config.errors import UserError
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
    positive: str | None,
    models: list[str],
    image_size: int,
    folds: int | None,
) -> Iterator[str]:
    """Yields what the user should read."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} exists and is not an empty folder: choose a new name for the project")
    if folds == 1:
        raise UserError("--folds takes 2 or more, or 0 for one fixed split")
    table = Path(os.path.abspath(table))  # noqa: PTH100 - a table that is a link lies where the link is
    found, backbones = survey(table, headers, positive), starter.backbones(models)
    yield from found.choices
    if not models:
        yield f"No --model is given, so the model is {starter.DEFAULT_MODEL}."
    precision = "bfloat16" if devices.has_bfloat16() else "float32"
    yield f"Features are computed in {precision}, which is the faster precision on this machine."
    with _removed_on_failure(folder):
        images = table.parent.resolve()
        # DVC cannot depend on a folder that holds its own outputs, and does not look into linked subfolders.
        if folder.resolve().is_relative_to(images) or any(links_to_folders(images)):
            images = _linked(folder, table, found)
            yield f"The project links to the table and to each image from {images}. Link later images there too."
        lay_out(folder)
        text = starter.Starter(found, images, backbones, image_size, folds, precision).text()
        (folder / layout.PARAMS).write_text(text, encoding="utf-8", newline="\n")
        with chdir(folder):
            project = open_project()
            yield from inspect_resources(project)
            project.require_no_problems()
            minutes = round((training_seconds(project) + OTHER_STAGES) / 60)
    yield f"No problem found. The trial will take about {minutes:,} min on this machine."
    if minutes > 15 and image_size > 112:
        yield "Half the `image_size` would take about a quarter of that."


def _linked(folder: Path, table: Path, found: Survey) -> Path:
    place = layout.RAW / starter.NAME
    for file in {table, *map(Path, found.cases["file"])}:
        if not file.is_relative_to(table.parent):
            raise UserError(f"the images are in a zip, so the project must lie outside {table.parent}")
        link = folder / place / file.relative_to(table.parent)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file)
    return place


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
