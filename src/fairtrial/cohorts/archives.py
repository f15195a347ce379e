"""Open a data set that is still zipped, without touching its folder."""

import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from zipfile import ZipInfo

from tqdm import tqdm

from fairtrial.cohorts.folder import IMAGE_SUFFIXES, Folder, Member, is_junk
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.storage import store

DEPTH = 3  # Kaggle wraps zips in zips


@contextmanager
def opened(folder: Folder) -> Iterator[Folder]:
    """The folder with its zips' contents, which lie in a scratch folder for as long as the context lasts."""
    if not (zips := _zips(folder.files)):
        yield folder
        return
    with store.scratch() as scratch:
        contents = _Contents(folder, scratch)
        for file in zips:
            address = PurePosixPath(folder.address(file))
            contents.add(file, address, address.parent, DEPTH)
        yield folder.including(contents.members, contents.also_zipped, contents.remarks)


class _Contents:
    """Each archive is unpacked apart from the others, so that no member takes another's place."""

    def __init__(self, folder: Folder, scratch: Path) -> None:
        self.folder, self.scratch, self.count = folder, scratch, 0
        self.members: dict[Path, Member] = {}
        self.also_zipped: set[Path] = set()
        self.remarks: Remarks = []
        self._unpacked: set[tuple[PurePosixPath, int, int]] = set()

    def add(self, archive: Path, address: PurePosixPath, place: PurePosixPath, depth: int) -> None:
        self.count += 1
        target = self.scratch / str(self.count) / archive.name
        files = unpack(archive, target, partial(self._new, address, place))
        self.members |= {file: Member(address, place, PurePosixPath(file.relative_to(target))) for file in files}
        for inner in _zips(files) if depth > 1 else []:
            name = self.members[inner].name
            self.add(inner, address / name, place / name.parent, depth - 1)

    def _new(self, address: PurePosixPath, place: PurePosixPath, members: list[ZipInfo]) -> list[ZipInfo]:
        """Those that the folder does not hold already."""
        loose = {member: file for member in members if (file := self._loose_copy(member))}
        images = set(filter(_is_image, members))
        if len(images & loose.keys()) > len(images) / 2:
            # The user has unpacked this one, so what differs or is gone was edited or deleted since.
            if lacking := len(images - loose.keys()):
                text = f"{address} is unpacked already, so its {lacking:,} other images are not read."
                self.remarks.append(Remark.local(text))
            return [member for member in members if member not in images and not self._namesakes(member)]
        self.also_zipped |= set(loose.values())
        new = []
        for member in members:
            identity = place / member.filename, member.file_size, member.CRC
            if member not in loose and identity not in self._unpacked:
                self._unpacked.add(identity)
                new.append(member)
        return new

    def _namesakes(self, member: ZipInfo) -> list[Path]:
        return self.folder.named(PurePosixPath(member.filename).name)

    def _loose_copy(self, member: ZipInfo) -> Path | None:
        as_large = (file for file in self._namesakes(member) if file.stat().st_size == member.file_size)
        return next((file for file in as_large if _crc(file) == member.CRC), None)


def unpack(archive: Path, target: Path, choose: Callable[[list[ZipInfo]], list[ZipInfo]] = list) -> list[Path]:
    """Extract the chosen members. `zipfile` keeps them all below `target`."""
    try:
        with zipfile.ZipFile(archive) as opened:
            for member in opened.infolist():
                member.filename = member.filename.replace("\\", "/")  # as some Windows programs write it
            files = [member for member in opened.infolist() if not member.is_dir()]
            members = choose([one for one in files if not any(map(is_junk, PurePosixPath(one.filename).parts))])
            target.mkdir(parents=True, exist_ok=True)
            require_space(target, sum(member.file_size for member in members), f"Unpacking {archive.name}")
            written: dict[Path, int] = {}
            for member in tqdm(members, f"unpacking {archive.name}", unit="file", delay=2):
                if written.setdefault(Path(opened.extract(member, target)), member.CRC) != member.CRC:
                    raise UserError(f"{archive} holds two different files called {member.filename}: keep one of them")
            return list(written)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: encrypted, or a rare method
        raise UserError(f"{archive} cannot be unpacked ({error}): get it again, or unpack it yourself") from None


def require_space(folder: Path, needed: float, what: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(f"{what} needs {needed / 1e9:,.2f} GB, and the disk of {folder} has {free / 1e9:,.2f} GB free")


def _zips(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() == ".zip"]


def _is_image(member: ZipInfo) -> bool:
    name = PurePosixPath(member.filename.lower())
    return name.name.endswith((*IMAGE_SUFFIXES, ".npz")) or not name.suffix  # DICOM files often have no ending


def _crc(file: Path) -> int:
    value = 0
    with file.open("rb") as opened:
        while block := opened.read(2**20):
            value = zlib.crc32(block, value)
    return value
