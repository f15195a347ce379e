"""A project's cohorts, for commands that run before the pipeline has."""

import tempfile
from pathlib import Path
from typing import Any

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import layout
from fairtrial.pipeline.validation import Project

SIDE = 64  # every image is decoded, but need not be kept at its full size


def prepared(name: str, settings: Any) -> Cohort | None:
    """The cohort, if it is there and was made with these settings."""
    if not (layout.COHORTS / name / "card.json").exists():
        return None
    cohort = Cohort.read(layout.COHORTS / name)
    return cohort if cohort.card["settings"] == settings.model_dump(mode="json") else None


def present_folders(project: Project) -> dict[str, Path]:
    """The data sets that can be read now: local ones, and finished downloads."""
    local = {name: path for name, path in project.sections.folders.items() if path.is_dir()}
    return local | {name: layout.RAW / name for name in project.downloads if not project.to_download(name)}


def small_copy(settings: Any, folders: dict[str, Path]) -> Cohort | None:
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(settings, Phantoms):
            generate(settings, Path(scratch, "cohort"))
        elif settings.dataset in folders:
            small = settings.model_copy(update={"image_size": min(settings.image_size, SIDE)})
            prepare(small, Folder(folders[settings.dataset]), Path(scratch, "cohort"))
        else:
            return None
        return Cohort.read(Path(scratch, "cohort"))
