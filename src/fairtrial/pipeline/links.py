"""Links through which DVC sees what lies outside a project. A stage runs again when a linked file changes or goes."""

import os
from importlib.metadata import distribution
from pathlib import Path

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.storage.code import LIBRARIES, PACKAGE

RECORDS = ("METADATA", "PKG-INFO")  # of a wheel, and of an older kind of install


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def link_package() -> None:
    """A checkout has the package itself."""
    if layout.PACKAGE.is_symlink() or not layout.PACKAGE.exists():
        link(layout.PACKAGE, PACKAGE.resolve())
    link(layout.WORKSPACE / "fairtrial", Path("../..", layout.PACKAGE, "__init__.py"))


def link_libraries() -> None:
    for name in LIBRARIES:
        # The library's own record of its version. Listing all of its files would take a second.
        record: Path = distribution(name)._path  # type: ignore[attr-defined]
        link(layout.WORKSPACE / name, next(file for file in map(record.joinpath, RECORDS) if file.exists()))


def link_folder(dataset: str, folder: Path) -> None:
    """One of its files stands for it."""
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names) if name[0] != ".")
    if (first := next(filter(Path.is_file, files), None)) is None:
        state = "is empty" if folder.is_dir() else "does not exist"
        raise UserError(f"folders.{dataset}: the folder {folder} {state}. Put the data set there, or change its path.")
    link(layout.LOCATED / dataset, first.absolute())


def require_this_package() -> None:
    if layout.PACKAGE.resolve() != PACKAGE.resolve():
        raise UserError(
            f"{layout.PACKAGE} leads to {layout.PACKAGE.resolve()}, but this environment's fairtrial is in {PACKAGE}: "
            "run `fairtrial init .` to use it"
        )
