"""Links through which DVC sees what lies outside a project."""

import os
import shutil
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.storage.code import PACKAGE, library_versions

# For each cohort, what lies outside its data set's folder: a link to its images, a folder of links to its files of
# features, or a placeholder.
IMAGE_LINKS = layout.WORKSPACE / "images"


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def link_package() -> None:
    """A checkout has the package itself."""
    if layout.PACKAGE.is_symlink() or not layout.PACKAGE.exists():
        link(layout.PACKAGE, PACKAGE.resolve())


def link_inputs(cohort: str, folder: Path | None, features: dict[str, Path]) -> None:
    """DVC cannot vary a stage's deps by cohort, but it follows a dep that is a link. It passes over projects there."""
    path = IMAGE_LINKS / cohort
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if features:
        for name, file in features.items():
            link(path / name, file)
    elif folder is None:
        path.write_text("This cohort's images are in its data set's folder.\n")
    elif folder.is_dir():
        link(path, folder)


def write_beyond(output: Path, folders: Iterable[Path], text: str) -> None:
    """Write a stage's output such that it goes missing, and the stage runs again, when any of these folders does.

    The output's folder is a link whose path leads through each of them, and then back to the project. A dep would not
    do: where one is missing, DVC stops with a bare error number.
    """
    here, steps = output.parent.parent, []
    here.mkdir(parents=True, exist_ok=True)
    for folder in (*folders, here):
        steps.append(os.path.relpath(folder.parent.resolve() / folder.name, here.resolve()))
        here = folder
    link(output.parent, Path(*steps))
    output.write_text(text)


def library_records() -> list[Path]:
    """The folders in which the numerical libraries record their versions. An upgrade removes the old one."""
    records = [distribution(name)._path for name in library_versions()]  # type: ignore[attr-defined]
    return [record for record in records if record.is_dir()]


def require_this_package() -> None:
    if layout.PACKAGE.resolve() != PACKAGE.resolve():
        raise UserError(
            f"{layout.PACKAGE} leads to {layout.PACKAGE.resolve()}, but this environment's fairtrial is in {PACKAGE}: "
            "run `fairtrial init .` to use it"
        )
