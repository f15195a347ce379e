"""The small record of a raw data set that DVC tracks in place of its files."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairtrial.cohorts.download.transfer import download
from fairtrial.cohorts.images.pictures import SUFFIXES
from fairtrial.cohorts.settings import Download
from fairtrial.cohorts.source import Folder
from fairtrial.config.errors import UserError
from fairtrial.storage import formats
from fairtrial.storage.digests import digest, file_digest
from fairtrial.storage.watching import unchanged


def record(folder: Path, out: Path, downloads: Sequence[Download] = ()) -> None:
    """Note where the files are, and one checksum per top-level file or subfolder. No image is named."""
    about = {
        "format": formats.VERSIONS["checksums"],
        "folder": folder.as_posix(),
        "downloads": [file.model_dump(exclude_defaults=True) for file in downloads],
        "parts": _parts(folder),
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(about, indent=2) + "\n")


def raw_folder(path: Path) -> Path:
    """The folder that a record describes. Downloads that are gone are fetched again, and must be the same."""
    about = json.loads(path.read_bytes())
    formats.require("checksums", about.get("format"), path)
    folder = Path(about["folder"])
    if about["downloads"]:
        download([Download(**file) for file in about["downloads"]], folder)
        if _parts(folder) != about["parts"]:
            raise UserError(
                f"{folder} differs from its checksums in {path}. To accept it as it is now, run "
                f"`dvc repro --force --single-item download@{path.stem}`."
            )
    return folder


@contextmanager
def as_recorded(path: Path) -> Iterator[Path]:
    """The folder, which must match its record from start to end: to DVC, the record stands for the files."""
    folder, about = raw_folder(path), json.loads(path.read_bytes())
    with unchanged([folder]):
        if not about["downloads"] and _parts(folder) != about["parts"]:
            raise UserError(
                f"{folder} has changed since its checksums were taken. Run `dvc repro` again or, if DVC ignores the "
                f"changed files, `dvc repro --force --single-item fetch@{path.stem}`."
            )
        yield folder


def _parts(folder: Path) -> dict[str, Any]:
    parts: dict[str, dict[str, str]] = {}
    for file in Folder(folder).files:
        path = file.relative_to(folder)
        loose_image = len(path.parts) == 1 and path.suffix.lower() in (*SUFFIXES, ".npz", "")
        parts.setdefault("." if loose_image else path.parts[0], {})[path.as_posix()] = file_digest(file)
    if not parts:
        raise UserError(f"the folder {folder} is empty: docs/data.md says what to put there")
    return {name: {"files": len(files), "checksum": files.get(name) or digest(files)} for name, files in parts.items()}
