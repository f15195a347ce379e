"""Read a zip that is published as plain byte slices (`train.zip.001`, ...), without joining or unpacking it."""

import io
import re
import zipfile
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import Any

from fairtrial.cohorts.folder import Folder
from fairtrial.config.errors import UserError


def open_sliced_zip(folder: Folder, name: str) -> zipfile.ZipFile | None:
    # The full match leaves out wrappers such as train.zip.005.zip.
    parts = sorted(
        (f for f in folder.files if re.fullmatch(re.escape(name) + r"\.\d{3}", f.name)), key=lambda f: f.name
    )
    if not parts:
        return None
    try:
        if [int(part.suffix[1:]) for part in parts] != list(range(1, len(parts) + 1)):
            raise zipfile.BadZipFile
        return zipfile.ZipFile(io.BufferedReader(_Joined(parts)))
    except zipfile.BadZipFile:
        found = ", ".join(part.name for part in parts)
        raise UserError(
            f"{folder.path}: {found} do not make up a whole zip. A slice is missing or cut short."
        ) from None


class _Joined(io.RawIOBase):
    def __init__(self, parts: list[Path]) -> None:
        self.parts = parts
        self.starts = [0, *accumulate(part.stat().st_size for part in parts)]
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.starts[-1])[whence]
        if position < 0:
            raise OSError("seek before the start")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        index = bisect_right(self.starts, self.position) - 1
        if index >= len(self.parts):
            return 0
        with self.parts[index].open("rb") as file:
            file.seek(self.position - self.starts[index])
            count = file.readinto(buffer)
        self.position += count
        return count
