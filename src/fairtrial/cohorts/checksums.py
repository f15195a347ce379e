"""The small record of a raw data set that DVC tracks in place of its files."""

import json
from pathlib import Path

from fairtrial import formats
from fairtrial.cohorts.source import Folder
from fairtrial.errors import UserError
from fairtrial.fingerprints import digest, file_digest


def record(folder: Path, out: Path) -> None:
    """Write one checksum per top-level file or subfolder. No image is named, so the record may be shared."""
    parts: dict[str, dict[str, str]] = {}
    for file in Folder(folder).files:
        path = file.relative_to(folder)
        loose_image = len(path.parts) == 1 and path.suffix.lower() in (".jpg", ".jpeg", ".png", ".dcm")
        parts.setdefault("." if loose_image else path.parts[0], {})[path.as_posix()] = file_digest(file)
    if not parts:
        raise UserError(f"the folder {folder} is empty: docs/data.md says what to put there")
    listing = {
        name: {"files": len(files), "checksum": files.get(name) or digest(files)} for name, files in parts.items()
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps({"format": formats.VERSIONS["checksums"], "parts": listing}, indent=2) + "\n")
