"""Join a project to what git does not carry: raw data, local weights and the store."""

import os
import re
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from fairtrial.config import layout, params
from fairtrial.config.errors import UserError
from fairtrial.storage import store

if TYPE_CHECKING:
    from fairtrial.pipeline.validation import Project

GITIGNORE = Path(".gitignore")


def origin() -> Path | None:
    """The project that this folder is a copy of, if `dvc exp run --temp` or `--queue` made it."""
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    return root if Path.cwd().is_relative_to(root / ".dvc/tmp") else None


def link_to(origin: Path) -> None:
    """Let this copy see the original's files at the same paths, and use its store."""
    from fairtrial.models.weights import Weights
    from fairtrial.pipeline.validation import read_project

    project = read_project(params.load())
    os.environ["FAIRTRIAL_STORE"] = str(origin / store.root())
    (origin / layout.RAW).mkdir(parents=True, exist_ok=True)
    weights = [Path(part.model) for part in project.parts() if isinstance(part, Weights)]
    for path in (layout.RAW, *project.sections.folders.values(), *weights):
        if not (origin / path).exists() or path.is_absolute():
            continue
        if ".." in path.parts:
            raise UserError(f"{path} lies outside the project, so an experiment's copy needs it as an absolute path")
        _link(origin / path, path)


def _link(source: Path, path: Path) -> None:
    """Git may have brought a part of a folder, such as its manifest."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a committed link that leads nowhere from here
        path.symlink_to(source.resolve())
    elif path.is_dir() and path.resolve() != source.resolve():
        for inner in source.iterdir():
            _link(inner, path / inner.name)


def exposed_folders(project: "Project") -> list[Path]:
    """Data folders in the project that git does not ignore. `dvc exp run` would commit their images."""
    from fairtrial.pipeline.image_folders import images_elsewhere

    folders = [*project.sections.folders.values(), *images_elsewhere(project).values()]
    places = (Path(os.path.relpath(folder)) for folder in folders)
    inside = [place for place in places if place.parts and ".." not in place.parts]
    # Git cannot be asked about a path beyond a link, but DVC would add files through it.
    tops = (next((part for part in reversed(place.parents) if part.is_symlink()), place) for place in inside)
    return [place for place in dict.fromkeys(tops) if _seen_by_git(place)]


def _seen_by_git(path: Path) -> bool:
    asked = subprocess.run(["git", "check-ignore", "--quiet", "--no-index", "--", f"./{path}"], capture_output=True)
    return asked.returncode == 1  # 0 if it is ignored, and 128 if there is no repository


def ignore_in_git(folder: Path) -> None:
    pattern = "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", folder.as_posix())
    with GITIGNORE.open("a", encoding="utf-8") as file:
        file.write(f"\n# Patient data, named under `folders` in the params.\n{pattern}\n")
