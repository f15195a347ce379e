"""Open a data set that is still zipped, without touching its folder."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from fairtrial.cohorts.source import Folder, is_junk
from fairtrial.config.errors import UserError
from fairtrial.storage import store

DEPTH = 3  # Kaggle wraps zips in zips


@contextmanager
def opened(path: Path) -> Iterator[Folder]:
    """The folder with its zips' contents, which lie in a scratch folder for as long as the context lasts."""
    folder = Folder(path)
    waiting = [(file, file.relative_to(path).parent, 1) for file in folder.files if file.suffix.lower() == ".zip"]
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
        yield Folder(path, scratch)


def unpack(archive: Path, target: Path, skip: set[str]) -> list[Path]:
    """Write each member as a plain file below `target`, unless a file of its name is in `skip`."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = {}
            for member in opened.infolist():
                name = PurePosixPath(member.filename.replace("\\", "/"))
                if name.is_absolute() or ".." in name.parts or ":" in "".join(name.parts[:1]):
                    raise UserError(f"{archive} would write outside its folder, to {member.filename}")
                if not (member.is_dir() or is_junk(name) or name.name in skip):
                    members[target / name] = member
            target.mkdir(parents=True, exist_ok=True)
            require_space(target, sum(member.file_size for member in members.values()), f"Unpacking {archive.name}")
            for file, member in tqdm(members.items(), f"unpacking {archive.name}", unit="file", delay=2):
                file.parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as source, file.open("wb") as out:
                    shutil.copyfileobj(source, out)
            return list(members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last: encrypted, or a rare method
        raise UserError(f"{archive} cannot be unpacked ({error}): get it again, or unpack it yourself") from None


def require_space(folder: Path, needed: int, what: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(f"{what} needs {needed / 1e9:,.2f} GB, and the disk of {folder} has {free / 1e9:,.2f} GB free")
