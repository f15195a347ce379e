"""A folder's files by their paths as people write them."""

import posixpath
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fairtrial.cohorts.folder import Folder, without_suffix
from fairtrial.tables.ids import id_key


class Match(NamedTuple):
    """A file that a cell could name."""

    file: Path
    above: str = ""  # the folders and zips above what the cell says
    dropped: str = ""  # the folders at the cell's start that do not exist here


class Paths:
    """The files of one subfolder or zip. Nothing outside it is found: DVC would miss an edit."""

    def __init__(self, folder: Folder, within: str = ".") -> None:
        self.folder, self.prefix = folder, "" if within == "." else normal(within) + "/"
        self.roots = [normal(f"{place}/{within}") + "/" for place in (folder.path.absolute(), folder.path.resolve())]
        self.exact: dict[str, list[Match]] = {}
        self.loose: dict[str, list[Match]] = {}  # ignoring case and ending
        self._by_depth: dict[int, dict[str, list[Match]]] = {}
        for file in folder.files:
            for name, archive in self._spellings(file):
                self.exact.setdefault(name, []).append(match := Match(file, archive))
                for key in {name.casefold(), without_suffix(name.casefold())}:
                    self.loose.setdefault(key, []).append(match)

    def _spellings(self, file: Path) -> Iterator[tuple[str, str]]:
        """The paths that lead to a file, each with the zip that it leaves unsaid."""
        spellings = {self.folder.address(file): ""}
        if member := self.folder.members.get(file):
            spellings[f"{member.archive.with_suffix('')}/{member.name}"] = ""
            spellings[self.folder.relative(file).as_posix()] = str(member.archive)
        for path, archive in spellings.items():
            if (name := normal(path)).startswith(self.prefix):
                yield name.removeprefix(self.prefix), archive

    def matches(self, cell: str, beside: str = ".") -> list[Match]:
        """The files that fit best. `beside` is the table's folder."""
        if not (written := normal(cell)):
            return []
        for name, dropped in self._readings(written, beside):
            if found := self.exact.get(name) or self.loose.get(name.casefold()):
                found = [match for match in found if not match.above] or found  # a zip counts less than a loose file
                return [match._replace(dropped=dropped) for match in found]
        found = self._ending_in(written)
        # 7 and 007 may both be there.
        found = [match for match in found if without_suffix(match.file.name) == written] or found
        return list({match.file: match for match in found}.values())

    def _readings(self, written: str, beside: str) -> Iterator[tuple[str, str]]:
        """The whole paths that a cell could mean, each with the folders that were dropped from its start."""
        yield normal(f"{beside}/{written}"), ""
        for root in self.roots:
            yield written.removeprefix(root), ""
        # Paths may start with this folder's name, or with those of another machine. But a/1.png is not b/1.png.
        parts, own_name = written.split("/"), PurePosixPath(self.roots[0]).name
        for start in range(1, len(parts)):
            if parts[start - 1] == own_name:
                yield "/".join(parts[start:]), "/".join(parts[: start - 1])
            elif start < len(parts) - 1:
                yield normal("/".join([beside, *parts[start:]])), "/".join(parts[:start])

    def _ending_in(self, written: str) -> list[Match]:
        """The files whose paths end so. In a bare number, leading zeros may differ."""
        depth = written.count("/") + 1
        if depth not in self._by_depth:
            index = self._by_depth[depth] = {}
            for key, matches in self.loose.items():
                found = index.setdefault(_number_or_text("/".join(key.split("/")[-depth:])), [])
                found += [Match(one.file, self._above(one.file, depth)) for one in matches]
        return self._by_depth[depth].get(_number_or_text(written.casefold()), [])

    def _above(self, file: Path, depth: int) -> str:
        return "/".join(normal(self.folder.address(file)).removeprefix(self.prefix).split("/")[:-depth])


def _number_or_text(name: str) -> str:
    return id_key(name) if name.replace(".", "", 1).isdigit() else name


def normal(path: str) -> str:
    """With forward slashes, and accents composed: macOS stores them apart from their letters."""
    path = unicodedata.normalize("NFC", path).replace("\\", "/")
    return posixpath.normpath(path) if path else ""
