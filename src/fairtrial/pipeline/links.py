"""Links through which DVC sees what lies outside a project.

DVC stops with a bare error number where a dep is missing, unless the stage has no output; and at any broken link. So
`look` and `locate` have no output, and depend on files beyond a linked folder, which are merely missing if it breaks.
"""

import os
from importlib.metadata import distribution
from pathlib import Path

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.storage.code import LIBRARIES, PACKAGE


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def link_package() -> None:
    """A checkout has the package itself."""
    if layout.PACKAGE.is_symlink() or not layout.PACKAGE.exists():
        link(layout.PACKAGE, PACKAGE.resolve())


def link_libraries() -> None:
    """To each one's record of its version, which an upgrade removes."""
    for name in LIBRARIES:
        record: Path = distribution(name)._path  # type: ignore[attr-defined]
        if not (record / "METADATA").is_file():  # an older kind of install, whose upgrades DVC cannot see
            record = _marker_folder("METADATA")
        link(layout.LIBRARIES / name, record)


def link_folder(dataset: str, folder: Path) -> None:
    """The link leads through the folder and back here, so that DVC need not list the images a second time."""
    if not folder.is_dir():
        raise UserError(f"folders.{dataset}: the folder {folder} does not exist. Put it there, or change its path.")
    link(layout.LOCATED / dataset, folder.resolve() / os.path.relpath(_marker_folder("found"), folder.resolve()))


def _marker_folder(name: str) -> Path:
    layout.WORKSPACE.mkdir(parents=True, exist_ok=True)
    (layout.WORKSPACE / name).touch()
    return layout.WORKSPACE.resolve()


def require_this_package() -> None:
    if layout.PACKAGE.resolve() != PACKAGE.resolve():
        raise UserError(
            f"{layout.PACKAGE} leads to {layout.PACKAGE.resolve()}, but this environment's fairtrial is in {PACKAGE}: "
            "run `fairtrial init .` to use it"
        )
