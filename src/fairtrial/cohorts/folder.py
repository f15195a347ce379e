"""A data set's files. The folder is walked once, and a file is hashed once."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import file_digest

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom"),
    *(".webp", ".jp2", ".pgm", ".ppm", ".gif"),
)


class Folder:
    """Files are found by name, at any depth: publishers' archives unpack into varying subfolders."""

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise UserError(f"the folder {path} does not exist")
        self.path, self.roots = path, [path]
        self.files = _list_files(path)
        self.checksums: dict[str, str] = {}  # of the files that have been hashed, by path
        self._named = _by_name(self.files)

    def including(self, unpacked: Path) -> "Folder":
        """This folder as if the contents of its zips, which lie in `unpacked`, were in it too."""
        whole = copy.copy(self)
        whole.roots, whole.files = [self.path, unpacked], self.files + _list_files(unpacked)
        whole._named = _by_name(whole.files)
        return whole

    def checksum(self, file: Path) -> str:
        if str(file) not in self.checksums:
            self.checksums[str(file)] = file_digest(file)
        return self.checksums[str(file)]

    def find(self, *names: str, inside: str = "") -> Path | None:
        """The file with the first of `names` that exists. Of several copies, the one in a folder `inside` counts."""
        for name in names:
            if "/" in name and (exact := [root / name for root in self.roots if (root / name).is_file()]):
                return exact[0]
            found = self._named.get(name.lower(), [])
            found = [file for file in found if file.parent.name == inside] or found
            if len(found) > 1 and len(set(map(self.checksum, found))) > 1:
                raise UserError(f"{found[0]} and {found[1]} have one name and differ: keep one of them")
            if found:
                return found[0]
        return None

    def relative(self, file: Path) -> Path:
        return next(file.relative_to(root) for root in reversed(self.roots) if file.is_relative_to(root))

    def require(self, *names: str) -> Path:
        if file := self.find(*names):
            return file
        raise UserError(f"{self.path} holds no {' or '.join(names)}: docs/data.md says what to put there")

    def locate(self, stems: Iterable[str], *suffixes: str, inside: str = "") -> list[str]:
        return [str(self.find(*(stem + suffix for suffix in suffixes), inside=inside) or "") for stem in stems]


def is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _list_files(folder: Path) -> list[Path]:
    """Every file below `folder` in a fixed order, through linked folders too."""
    files: list[Path] = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not is_junk(entry.name):
            files += _list_files(folder / entry.name) if entry.is_dir() else [folder / entry.name]
    return files


def _by_name(files: list[Path]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    for file in files:
        named.setdefault(file.name.lower(), []).append(file)
    return named
