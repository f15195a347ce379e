"""The small record of a raw data set that DVC tracks in place of its files."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairtrial.cohorts.folder import IMAGE_SUFFIXES, Folder
from fairtrial.cohorts.settings import Download
from fairtrial.config.errors import UserError
from fairtrial.storage import formats
from fairtrial.storage.digests import digest
from fairtrial.storage.watching import unchanged


def record(folder: Path, out: Path, downloads: Sequence[Download] = ()) -> None:
    """Note where the files are, and one checksum per top-level file or subfolder. No image is named."""
    about = {
        "format": formats.VERSIONS["checksums"],
        "folder": folder.as_posix(),
        "downloads": [file.model_dump(exclude_defaults=True) for file in downloads],
        "parts": _parts(Folder(folder)),
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(about, indent=2) + "\n")


def raw_folder(path: Path) -> Path:
    """The folder that a record describes. Downloads that are gone are fetched again."""
    about = json.loads(path.read_bytes())
    formats.require("checksums", about.get("format"), path)
    folder = Path(about["folder"])
    if about["downloads"]:
        from fairtrial.cohorts.download.transfer import download

        download([Download(**file) for file in about["downloads"]], folder, check_present=False)
    return folder


@contextmanager
def as_recorded(path: Path) -> Iterator[Folder]:
    """The folder, which must match its record from start to end: to DVC, the record stands for the files."""
    with unchanged([place := raw_folder(path)]):
        require_as_recorded(folder := Folder(place), path)
        yield folder


def require_as_recorded(folder: Folder, path: Path) -> None:
    about = json.loads(path.read_bytes())
    if _parts(folder) == about["parts"]:
        return
    if about["downloads"]:
        raise UserError(
            f"{folder.path} differs from its checksums in {path}. To accept it as it is now, run "
            f"`dvc repro --force --single-item download@{path.stem}`."
        )
    raise UserError(
        f"{folder.path} has changed since its checksums were taken. Run `dvc repro` again or, if DVC ignores the "
        f"changed files, `dvc repro --force --single-item fetch@{path.stem}`."
    )


def _parts(folder: Folder) -> dict[str, Any]:
    parts: dict[str, dict[str, str]] = {}
    for file in folder.files:
        path = file.relative_to(folder.path)
        loose_image = len(path.parts) == 1 and (
            not path.suffix or path.name.lower().endswith((*IMAGE_SUFFIXES, ".npz"))
        )
        parts.setdefault("." if loose_image else path.parts[0], {})[path.as_posix()] = folder.checksum(file)
    if not parts:
        raise UserError(f"the folder {folder.path} is empty: docs/data.md says what to put there")
    return {name: {"files": len(files), "checksum": files.get(name) or digest(files)} for name, files in parts.items()}
