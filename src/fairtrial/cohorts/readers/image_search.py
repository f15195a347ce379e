"""Which file each row of a table means. A missing image's namesake in another folder or zip is not that image."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.folder import Folder, is_array
from fairtrial.cohorts.options import option
from fairtrial.cohorts.readers.paths import Match, Paths
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.names import SPLIT_WORDS, fold

SPLIT_COLUMN = r".*split|set$"


@dataclass(frozen=True)
class Search:
    folder: Folder
    within: str | None = None  # the subfolder or zip that the user has named, or "." for the whole folder
    beside: str = "."  # where the table's paths start
    any_subfolder: bool = False  # the user has said that the images lie in several

    def images(self, table: pd.DataFrame, image: str, label: str | None, remarks: Remarks) -> pd.DataFrame:
        """Each row's `file` and its `path` in the folder, or "" for both. `image` and `label` are columns."""
        paths = Paths(self.folder, self.within or ".")
        if self.within and not paths.exact:
            raise UserError(f"{self.folder.path / self.within} is no folder or zip with files")
        options = {row: paths.matches(cell, self.beside) for row, cell in table[image].items()}
        options = _of_own_split(_without_stray_arrays(options, table[image]), table)
        for row, matches in options.items():
            if len(matches) > 1:
                first, second = (self.folder.address(match.file) for match in matches[:2])
                fix = f"name the images' folder with {flag}, or " if (flag := option("images")) else ""
                raise UserError(
                    f"'{table[image][row]}' could be {first} or {second}: {fix}write its folder and ending in the table"
                )
        found = {row: matches[0] for row, matches in options.items() if matches}
        if not self.any_subfolder:
            found = self._from_one_place(found, table, image, label, remarks)
        if len(places := sorted({match.above or "." for match in found.values()})) > 1:
            text = f"The images were found in {len(places):,} folders or zips, such as {places[0]} and {places[-1]}."
            remarks.append(Remark.local(text))
        remarks += self.folder.remarks
        rows = [(str(match.file), self.folder.address(match.file)) for match in found.values()]
        return pd.DataFrame(rows, list(found), ["file", "path"], str).reindex(table.index, fill_value="")

    def _from_one_place(
        self, found: dict, table: pd.DataFrame, image: str, label: str | None, remarks: Remarks
    ) -> dict:
        """Folders that are named by a number, a split, a class or a cell of the row are one place."""
        places = {row: (match.dropped, _pattern(match.above)) for row, match in found.items()}
        if len(set(places.values())) > 1:
            cells = dict(zip(table.index, table.itertuples(index=False, name=None), strict=True))
            places = {row: (one.dropped, _pattern_in_row(one.above, cells[row])) for row, one in found.items()}
        if len(counts := Counter(places.values())) < 2 or (label and _one_to_one(places, table[label])):
            return found
        usual = counts.most_common(1)[0][0]
        folders = {found[row].file.parent for row, place in places.items() if place == usual}
        strays = [
            row
            for row, match in found.items()
            if match.file.parent not in folders
            and match.file not in self.folder.also_zipped
            and (match.above or match.dropped or not re.search(r"[/\\]", table[image][row]))  # else it is spelt out
        ]
        if not strays:
            return found
        example = next(row for row, place in places.items() if place == usual)
        here, there = (self.folder.address(found[row].file) for row in (example, strays[0]))
        text = (
            f"'{table[image][example]}' is {here}, but {len(strays):,} rows have their image only in another folder "
            f"or zip, such as {there}."
        )
        if self.within and usual == ("", ""):  # the named folder itself holds the images
            remarks.append(Remark.local(f"{text} Those count as missing."))
            return {row: found[row] for row in sorted(found.keys() - set(strays))}
        if not (flag := option("images")):
            raise UserError(f"{text} If that is right, write each image's folder in the table")
        raise UserError(
            f"{text} Name the images' one folder or zip with {flag}, or end that name with /* to take them from "
            "everything within it"
        )


def split_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The columns that are named like a split, with train, val, test or NaN in each row."""
    return {name: table[name].map(fold).map(SPLIT_WORDS) for name in table if re.match(SPLIT_COLUMN, name)}


def _without_stray_arrays(options: dict, cells: pd.Series) -> dict:
    """Among pictures, an array counts only if the cell gives its ending."""
    pictures = sum(any(not is_array(match.file) for match in matches) for matches in options.values())
    arrays = sum(any(is_array(match.file) for match in matches) for matches in options.values())
    if not arrays or pictures < arrays / 2:
        return options
    spelt = cells.map(is_array).to_dict()
    return {row: [one for one in found if spelt[row] or not is_array(one.file)] for row, found in options.items()}


def _of_own_split(options: dict, table: pd.DataFrame) -> dict:
    """Where names repeat, a row's image is never in the folder of another split."""
    if all(len(matches) < 2 for matches in options.values()):
        return options
    with_folder = {split for matches in options.values() for match in matches for split in _splits_in(match.above)}
    if (column := next((one for one in split_columns(table).values() if one.notna().any()), None)) is None:
        return options

    def fits(match: Match, split: str) -> bool:
        return split not in with_folder or split in (_splits_in(match.above) or {split})

    splits = column.to_dict()
    return {row: [match for match in matches if fits(match, splits[row])] for row, matches in options.items()}


@cache
def _splits_in(path: str) -> frozenset[str]:
    return frozenset(SPLIT_WORDS[word] for word in re.findall(r"[a-z]+", path.lower()) if word in SPLIT_WORDS)


@cache
def _pattern(path: str) -> str:
    """`train/part_1` and `test/part_2` have the same."""
    numbered = re.sub(r"(?<![^/])[0-9a-f-]{8,}(?![^/])|\d+([._-]\d+)*", "#", path.lower())
    return re.sub(r"[a-z]+", lambda word: "*" if word[0] in SPLIT_WORDS else word[0], numbered)


def _pattern_in_row(path: str, cells: tuple[str, ...]) -> str:
    said = {cell.casefold() for cell in cells if cell and not cell.isdigit() and cell.lower() not in SPLIT_WORDS}
    names = (("cell" if Path(name).stem.casefold() in said else _pattern(name)) for name in path.split("/"))
    return "/".join(names)


def _one_to_one(places: dict, labels: pd.Series) -> bool:
    """Whether each class has a place of its own."""
    pairs = set(zip(places.values(), labels.loc[list(places)].map(fold), strict=True))
    return len(pairs) == len({place for place, _ in pairs}) == len({label for _, label in pairs})
