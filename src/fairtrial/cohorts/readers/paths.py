"""A folder's files by their paths as people write them."""

import os
import unicodedata
from pathlib import Path, PurePosixPath

from fairtrial.cohorts.folder import IMAGE_SUFFIXES, Folder
from fairtrial.config.errors import UserError
from fairtrial.tables.ids import id_key


class Paths:
    """Nothing outside the folder is found: DVC would miss an edit."""

    def __init__(self, folder: Folder) -> None:
        self.root = normal(folder.path.resolve().as_posix()) + "/"
        self.exact = {normal(folder.relative(file).as_posix()): str(file) for file in folder.files}
        self.loose: dict[str, list[str]] = {}  # ignoring case and ending
        self._by_depth: dict[int, dict[str, list[str]]] = {}
        for name, file in self.exact.items():
            stem, suffix = os.path.splitext(name.casefold())  # noqa: PTH122
            for key in (stem + suffix, *([stem] if suffix in IMAGE_SUFFIXES else [])):
                self.loose.setdefault(key, []).append(file)

    def _ending_in(self, written: str) -> list[str]:
        """The files whose paths end so. In a bare number, leading zeros may differ."""
        depth = written.count("/") + 1
        if depth not in self._by_depth:
            index = self._by_depth[depth] = {}
            for key, files in self.loose.items():
                index.setdefault(_number_or_text("/".join(key.split("/")[-depth:])), []).extend(files)
        return self._by_depth[depth].get(_number_or_text(written.casefold()), [])

    def find(self, beside: Path, cell: str) -> str:
        """`beside` is the table's folder. Gives "" for no file."""
        written = normal(cell)
        # Paths may start with the data set's own folder. One folder must remain, as a/1.png is not b/1.png.
        shorter = [tail for tail in _tails(written)[1:] if "/" in tail]
        names = [normal(f"{beside.as_posix()}/{written}"), written.removeprefix(self.root)]
        for name in [*names, *(normal(f"{beside.as_posix()}/{tail}") for tail in shorter)]:
            if name in self.exact or len(self.loose.get(name.casefold(), [])) == 1:
                return self.exact.get(name) or self.loose[name.casefold()][0]
        found = self._ending_in(written)
        found = [file for file in found if Path(file).stem == written] or found  # 7 and 007 may both be there
        if len(found) > 1:
            raise UserError(f"'{cell}' could be {found[0]} or {found[1]}: write its folder and ending in the table")
        return found[0] if found else ""


def _number_or_text(name: str) -> str:
    return id_key(name) if name.replace(".", "", 1).isdigit() else name


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def normal(path: str) -> str:
    """With forward slashes, and accents composed: macOS stores them apart from their letters."""
    path = unicodedata.normalize("NFC", path).replace("\\", "/")
    return PurePosixPath(os.path.normpath(path)).as_posix() if path else ""
