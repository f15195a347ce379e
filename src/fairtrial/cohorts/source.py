"""What a reader returns, and how it finds its files."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath

import pandas as pd
from PIL import Image

from fairtrial.cohorts.images import pictures
from fairtrial.cohorts.images.grey import Window
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remarks
from fairtrial.tables.reading import bad_cells


@dataclass
class Source:
    """A data set before splitting and decoding.

    `cases` has `case`, `subject`, `label` (a class name) and `file`, which is empty where the image is absent.
    It may add `split` (the publisher's), `note`, attributes, and `row`, which cites a manifest's row in messages.
    """

    cases: pd.DataFrame
    classes: list[str]
    content: Callable[[str], bytes] = lambda file: Path(file).read_bytes()
    decode: Callable[[bytes, int], Image.Image] = pictures.decode
    remarks: Remarks = field(default_factory=list)  # shown on the data card
    keep_split: bool = False  # the reader's own split is the point, leaks included
    problems: list[str] = field(default_factory=list)  # of rows that were left out, so that all can be listed at once

    def use_window(self, window: Window) -> None:
        if self.decode is not pictures.decode:
            raise UserError("`window` is for image files, and this data set holds arrays")
        self.decode = partial(pictures.decode, window=window)


def is_junk(path: PurePath) -> bool:
    return any(part.startswith((".", "~$")) or part in ("__MACOSX", "Thumbs.db", "desktop.ini") for part in path.parts)


class Folder:
    """A data set's files by name, at any depth: publishers' archives unpack into varying subfolders."""

    def __init__(self, path: Path, unpacked: Path | None = None) -> None:
        """`unpacked` holds what was in the folder's zips."""
        if not path.is_dir():
            raise UserError(f"the folder {path} does not exist")
        self.path, self.roots = path, [path, unpacked] if unpacked else [path]
        self.files = [file for root in self.roots for file in list_files(root)]
        self._named: dict[str, list[Path]] = {}
        for file in self.files:
            self._named.setdefault(file.name.lower(), []).append(file)

    def find(self, *names: str, inside: str = "") -> Path | None:
        """The file with the first of `names` that exists. Of several copies, the one in a folder `inside` counts."""
        for name in names:
            if "/" in name and (exact := [root / name for root in self.roots if (root / name).is_file()]):
                return exact[0]
            found = self._named.get(name.lower(), [])
            found = [file for file in found if file.parent.name == inside] or found
            if len(found) > 1 and len({file.read_bytes() for file in found}) > 1:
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


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder` in a fixed order, through linked folders too."""
    files: list[Path] = []
    for path in sorted(folder.iterdir()):
        if not is_junk(path.relative_to(folder)):
            files += list_files(path) if path.is_dir() else [path]
    return files


def refuse(bad: pd.Series, cells: pd.Series, path: Path, problem: str) -> None:
    if bad.any():
        raise bad_cells(path, cells, bad.to_numpy(), problem)


def unique(table: pd.DataFrame, key: str, path: Path) -> pd.DataFrame:
    """`table` without repeated rows. One id with two different rows is an error."""
    table = table.drop_duplicates()
    refuse(table[key] == "", table[key], path, "is empty")
    refuse(table[key].duplicated(keep=False), table[key], path, "repeats with other values")
    return table


def coded(table: pd.DataFrame, column: str, meanings: dict[str, str], path: Path) -> pd.Series:
    """A column of codes or words translated by `meanings`, whatever their case. `1.0` is the code `1`."""
    values = table[column].str.lower().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    known = ", ".join(word for word in meanings if word)
    refuse(~values.isin(meanings), table[column], path, f"is not one of {known}")
    return values.map(meanings)


SEXES = {"female": "female", "f": "female", "male": "male", "m": "male", "unknown": "", "": ""}
