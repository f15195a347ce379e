"""Open a data set that is still zipped, without touching its folder."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from fairtrial.cohorts.folder import Folder, is_junk
from fairtrial.config.errors import UserError
from fairtrial.storage import store

DEPTH = 3  # Kaggle wraps zips in zips


@contextmanager
def opened(folder: Folder) -> Iterator[Folder]:
    """The folder with its zips' contents, which lie in a scratch folder for as long as the context lasts."""
    waiting = [(file, folder.relative(file).parent, 1) for file in folder.files if file.suffix.lower() == ".zip"]
    if not waiting:
        yield folder
        return
    with store.scratch() as scratch:
        loose = {file.name for file in folder.files}
        while waiting:
            archive, place, depth = waiting.pop(0)
            for file in unpack(archive, scratch / place, skip=loose):
                if file.suffix.lower() == ".zip" and depth < DEPTH:
                    waiting.append((file, file.relative_to(scratch).parent, depth + 1))
        yield folder.including(scratch)


def unpack(archive: Path, target: Path, skip: set[str]) -> list[Path]:
    """Extract each member, unless a file of its name is in `skip`. `zipfile` keeps them all below `target`."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = []
            for member in opened.infolist():
                member.filename = member.filename.replace("\\", "/")  # as some Windows programs write it
                name = PurePosixPath(member.filename)
                if not (member.is_dir() or any(map(is_junk, name.parts)) or name.name in skip):
                    members.append(member)
            target.mkdir(parents=True, exist_ok=True)
            require_space(target, sum(member.file_size for member in members), f"Unpacking {archive.name}")
            progress = tqdm(members, f"unpacking {archive.name}", unit="file", delay=2)
            return [Path(opened.extract(member, target)) for member in progress]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: encrypted, or a rare method
        raise UserError(f"{archive} cannot be unpacked ({error}): get it again, or unpack it yourself") from None


def require_space(folder: Path, needed: float, what: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(f"{what} needs {needed / 1e9:,.2f} GB, and the disk of {folder} has {free / 1e9:,.2f} GB free")
