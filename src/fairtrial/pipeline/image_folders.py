"""Cohorts whose images do not lie in their data set's folder."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from fairtrial.cohorts.settings import Manifest
from fairtrial.config import layout
from fairtrial.pipeline.validation import Project, links_to_folders


def images_elsewhere(project: Project) -> dict[str, Path]:
    """The folder of each such cohort's images."""
    places = {name: settings.images_elsewhere(folder) for name, settings, folder in _manifests(project)}
    return {name: place for name, place in places.items() if place}


def unwatched_images(project: Project) -> Iterator[str]:
    """`fairtrial new` once gave some projects a link to each image, so that they miss all that arrive later."""
    for name, settings, folder in _manifests(project):
        table = folder / settings.file
        if folder != layout.RAW / "main" or settings.images or not table.is_symlink():
            continue
        source = table.readlink().parent
        if source.is_absolute() and (Path.cwd().is_relative_to(source.resolve()) or any(links_to_folders(source))):
            yield (
                f"cohorts.{name}: {folder} holds a link to each image, so images that arrive later are missed. Give "
                f"the cohort `images: {source}`, and delete those links with "
                f"`find {folder} -type l ! -name {shlex.quote(table.name)} -delete`."
            )


def _manifests(project: Project) -> Iterator[tuple[str, Manifest, Path]]:
    """Each cohort that has a manifest, with its data set's folder."""
    for name, settings in project.cohorts.items():
        if isinstance(settings, Manifest):
            yield name, settings, project.sections.folders.get(settings.dataset, layout.RAW / settings.dataset)
