"""A data set's files. The folder is walked once, and a file is hashed once."""

import copy
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remarks
from fairtrial.storage.digests import file_digest

PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom"),
    *(".webp", ".jp2", ".pgm", ".ppm", ".gif"),
)
ARRAY_SUFFIXES = (".npy", ".nii", ".nii.gz")  # beside pictures, these more often hold masks or features
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *ARRAY_SUFFIXES)
_SET_ASIDE = r"(?i)(?<![a-z])(masks?|segmentations?|excluded?|rejected|backups?|old|trash)(?![a-z])"


class Member(NamedTuple):
    """Where a file that was unpacked comes from."""

    archive: PurePosixPath  # within the data set's folder, and within the archives around it
    place: PurePosixPath  # the folder that it would be unpacked in
    name: PurePosixPath  # within the archive


class Folder:
    """Files are found by name, at any depth: publishers' archives unpack into varying subfolders."""

    def __init__(self, path: Path, only: list[Path] | None = None) -> None:
        if not path.is_dir():
            raise UserError(f"the folder {path} does not exist")
        self.path = path
        self.files = _list_files(path) if only is None else only
        self.members: dict[Path, Member] = {}
        self.also_zipped: set[Path] = set()  # loose files that stand for an equal member of an archive
        self.remarks: Remarks = []
        self.checksums: dict[str, str] = {}  # of the files that have been hashed, by path
        self._named = _by_name(self.files)

    def including(self, members: dict[Path, Member], also_zipped: set[Path], remarks: Remarks) -> "Folder":
        """This folder as if these contents of its zips were in it too."""
        whole = copy.copy(self)
        whole.files, whole.members = self.files + sorted(members, key=members.__getitem__), members
        whole.also_zipped, whole.remarks, whole._named = also_zipped, remarks, _by_name(whole.files)
        return whole

    def checksum(self, file: Path) -> str:
        if str(file) not in self.checksums:
            self.checksums[str(file)] = file_digest(file)
        return self.checksums[str(file)]

    def relative(self, file: Path) -> Path:
        """Its path in the folder, as it would be with every zip unpacked. Two members may have the same."""
        member = self.members.get(file)
        return Path(member.place, member.name) if member else file.relative_to(self.path)

    def address(self, file: Path) -> str:
        """Its path in the folder, through the zips that hold it. No other file has the same."""
        if member := self.members.get(file):
            return f"{member.archive}/{member.name}"
        return "/".join(file.parts[len(self.path.parts) :])

    def named(self, name: str) -> list[Path]:
        return self._named.get(name.lower(), [])

    def find(self, *names: str, inside: str = "") -> Path | None:
        """The file with the first of `names` that exists. Of several copies, the one in a folder `inside` counts."""
        for name in names:
            found = self.named(Path(name).name)
            if "/" in name:
                found = [file for file in found if Path(name) in (self.relative(file), Path(self.address(file)))]
            found = [file for file in found if file.parent.name == inside] or found
            if len(found) > 1 and len(set(map(self.checksum, found))) > 1:
                other = next(file for file in found if self.checksum(file) != self.checksum(found[0]))
                both = f"{self.address(found[0])} and {self.address(other)}"
                raise UserError(f"{self.path}: {both} have one name and differ: keep one of them")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> Path:
        """A file that the first name leads to from the top of the folder wins over others of its name."""
        if self.path / names[0] in self.named(Path(names[0]).name):
            return self.path / names[0]
        if file := self.find(*names):
            return file
        raise UserError(f"{self.path} holds no {' or '.join(names)}: docs/data.md says what to put there")

    def locate(self, stems: Iterable[str], *suffixes: str, inside: str = "") -> list[str]:
        """A published data set's images, with "" for a missing one. Its namesake elsewhere is another image."""
        found = [self.find(*(stem + suffix for suffix in suffixes), inside=inside) for stem in stems]
        present = set(filter(None, found))
        wanted = {file for file in present if file.parent.name == inside}
        wanted = wanted or {file for file in present if not re.search(_SET_ASIDE, self.address(file))} or present
        return [str(file) if file in wanted else "" for file in found]


def is_junk(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def is_array(file: Path | str) -> bool:
    return str(file).lower().endswith(ARRAY_SUFFIXES)


def without_suffix(name: str) -> str:
    """Only an image's ending is taken off: a dot may be a part of a name."""
    if not name.lower().endswith(IMAGE_SUFFIXES):
        return name
    return name[: -len(".nii.gz")] if name.lower().endswith(".gz") else name.rpartition(".")[0]


def is_dicom(file: Path) -> bool:
    """A DICOM file often has no ending, or a number from its UID in place of one."""
    if file.suffix.lower() in (".dcm", ".dicom"):
        return True
    with file.open("rb") as opened:
        return opened.read(132)[128:] == b"DICM" and file.name != "DICOMDIR"


def _list_files(folder: Path) -> list[Path]:
    """Every file below `folder` in a fixed order, through linked folders too. A project within it is no data."""
    files: list[Path] = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        if is_junk(entry.name):
            continue
        if entry.is_symlink() and not path.exists():
            raise UserError(f"{path} links to {path.readlink()}, which is gone: put that back, or delete the link")
        if not entry.is_dir():
            files.append(path)
        elif not (path / layout.STAGES / "run.sh").exists():
            files += _list_files(path)
    return files


def _by_name(files: list[Path]) -> dict[str, list[Path]]:
    named: dict[str, list[Path]] = {}
    for file in files:
        named.setdefault(file.name.lower(), []).append(file)
    return named
