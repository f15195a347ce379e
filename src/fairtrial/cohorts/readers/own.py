"""A user's own images: listed in a manifest, or sorted into a folder per class."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePosixPath

import pandas as pd

from fairtrial.cohorts.images import SUFFIXES
from fairtrial.cohorts.settings import ClassFolders, Manifest, OwnImages
from fairtrial.cohorts.source import Folder, Source
from fairtrial.errors import UserError
from fairtrial.settings import suggest
from fairtrial.spelling import MISSING, NEGATIVE, POSITIVE, SPLIT_WORDS, column_name, fold, natural
from fairtrial.tables import bad_cells, numbers, read_table

MAX_CLASSES = 100
MAX_GROUPS = 200
ROLES = ("image", "label", "subject", "split", "site", "text")
# A role's column under another name would silently leak patients, or deal a fixed split anew.
LOOKALIKES = {
    "subject": r"(patient|subject|lesion|person|participant)s?_?(id|no|nr|number)?$",
    "split": r".*split|set$",
}


def read_manifest(folder: Folder, settings: Manifest) -> Source:
    path = folder.require(settings.file)
    source = read_rows(path, settings, partial(Paths(folder).find, folder.relative(path).parent))
    if source.cases.empty:
        raise UserError("\n".join(source.problems) or f"{path} has no rows")
    return _with_classes(source, settings, path)


def read_rows(path: Path, settings: Manifest, locate: Callable[[str], str], *, labelled: bool = True) -> Source:
    """A manifest's rows. Faulty ones are left out and described in `problems`. `locate` gives "" for no file."""
    names = {role: column_name(name) for role in ROLES if (name := settings.columns.get(role, role))}  # type: ignore[call-overload]
    needed = {"image", *settings.columns, *(["label"] if labelled else [])}
    wanted = [names.get(name, name) if name == "site" else name for name in settings.recorded()]
    table = read_table(path, [*(name for role, name in names.items() if role in needed), *wanted])
    names = {role: name for role, name in names.items() if name in table}
    if "image" not in names or (labelled and "label" not in names):
        raise UserError(f"{path}: `columns` cannot do without image and label")
    source, faulty = Source(table[[]], []), pd.Series(False, table.index)

    def refuse(wrong: pd.Series, column: str, problem: str) -> None:
        if wrong.any():
            source.problems.append(str(bad_cells(path, table[column], wrong.to_numpy(), problem)))
            faulty[wrong] = True

    images = table[names["image"]]
    cases = pd.DataFrame({"case": images.map(_normal), "file": images.map(locate)})
    cases["row"] = [f"{path}, row {row}" for row in table.index]
    refuse(images == "", names["image"], "is blank")
    image_ids = cases["file"].where(cases["file"] != "", cases["case"])
    repeats = image_ids.duplicated(keep=False)
    if settings.repeated_images == "error":
        refuse(repeats & (images != ""), names["image"], "lists an image more than once")
    if settings.missing_images == "error":
        advice = "names no file in the data set's folder (`missing_images: skip` leaves such rows out)"
        refuse((cases["file"] == "") & (images != ""), names["image"], advice)

    cases["subject"] = cases["case"]
    if "subject" in names:
        subjects = table[names["subject"]]
        # Spellings that differ only in case are one patient: to split them could leak, to join them cannot.
        first = subjects.groupby(subjects.map(fold)).transform("first")
        cases["subject"] = first.mask(absent := subjects.map(fold).isin({"", *MISSING}), cases["case"])
        if absent.any():
            source.remarks.append(f"{absent.sum():,} rows have no subject, and count as their own.")
    if "label" in names:
        cases["label"] = _unified(table[names["label"]])
        if labelled:
            refuse(cases["label"].map(fold).isin({"", *MISSING}), names["label"], "has no class")
    if "split" in names:
        cases["split"], source.keep_split = table[names["split"]].map(fold).map(SPLIT_WORDS), True
        refuse(cases["split"].isna(), names["split"], "must be train, val or test")
    if "text" in names:
        cases["note"] = table[names["text"]]
    for name, column in zip(settings.recorded(), wanted, strict=True):
        try:
            cases[name] = (
                _measurements(table[[column]], path) if name in settings.bins else _groups(table[column], path)
            )
        except UserError as error:
            source.problems.append(str(error))
            cases[name] = float("nan") if name in settings.bins else ""

    if settings.repeated_images == "merge":
        compared = [
            name for name in cases if name not in ("case", "file", "row") and (name != "subject" or name in names)
        ]
        for name in compared:
            differs = cases[name].groupby(image_ids).transform("nunique", dropna=False) > 1
            refuse(
                differs & (cases["file"] != ""),
                names.get("text" if name == "note" else name, name),
                "differs between the rows of one image",
            )
        if (later := image_ids.duplicated() & ~faulty).any():
            source.remarks.append(f"{later.sum():,} rows repeat an earlier row's image, and were merged with it.")
        faulty |= later

    unused = [column for column in table if column not in {*wanted, *(names[role] for role in names if role != "site")}]
    for role, pattern in LOOKALIKES.items() if labelled else ():
        similar = [column for column in unused if re.match(pattern, column)]
        if similar and role not in names and role not in settings.columns:
            source.problems.append(
                f"{path}: if '{similar[0]}' is the {role}, set `columns: {{{role}: {similar[0]}}}`; "
                f"if there is none, `columns: {{{role}: null}}`"
            )
    if unused:
        source.remarks.append(f"Columns that `attributes` does not list are unused: {', '.join(unused)}.")
    if "subject" not in names:
        source.remarks.append(_NO_SUBJECTS)
    source.cases = cases[~faulty]
    return source


_NO_SUBJECTS = "There are no subject ids. If a patient has several images, splits leak and intervals are too narrow."


def read_folders(folder: Folder, settings: ClassFolders) -> Source:
    """`[split/]class/.../image`, below any single folder that wraps them all."""
    files = image_files(folder)
    parts = [folder.relative(file).parts for file in files]
    while parts and len({own[0] for own in parts}) == 1 and min(map(len, parts)) > 2:
        parts = [own[1:] for own in parts]
    split = all(fold(own[0]) in SPLIT_WORDS for own in parts)
    if stray := [file for file, own in zip(files, parts, strict=True) if len(own) < 2 + split]:
        raise UserError(f"{stray[0]} is in no class's folder ({len(stray):,} such images)")
    if not split and (named := [own[0] for own in parts if fold(own[0]) in SPLIT_WORDS]):
        raise UserError(f"{folder.path}: '{named[0]}' names a split, but other folders beside it do not")
    ids = [_normal("/".join(own)) for own in parts]
    cases = pd.DataFrame({"case": ids, "subject": ids, "file": list(map(str, files))})
    cases["label"] = _unified(pd.Series([own[split] for own in parts]))
    if split:
        cases["split"] = [SPLIT_WORDS[fold(own[0])] for own in parts]
    return _with_classes(Source(cases, [], remarks=[_NO_SUBJECTS], keep_split=split), settings, folder.path)


def image_files(folder: Folder) -> list[Path]:
    # A DICOM file often has no ending, or a number from its UID in place of one.
    files = [file for file in folder.files if file.suffix.lower() in SUFFIXES or _is_dicom(file)]
    if not files:
        raise UserError(f"{folder.path} holds no JPEG, PNG, TIFF, BMP or DICOM file")
    return files


def _is_dicom(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(132)[128:] == b"DICM" and file.name != "DICOMDIR"


class Paths:
    """A folder's files by their paths as people write them. Nothing outside it is found: DVC would miss an edit."""

    def __init__(self, folder: Folder) -> None:
        self.root = _normal(folder.path.resolve().as_posix()) + "/"
        self.exact = {_normal(folder.relative(file).as_posix()): str(file) for file in folder.files}
        self.loose: dict[str, list[str]] = {}  # ignoring case and ending
        self.bare: dict[str, list[str]] = {}  # ignoring the folder too
        for name, file in self.exact.items():
            stem, suffix = os.path.splitext(name.casefold())  # noqa: PTH122
            for key in (stem + suffix, *([stem] if suffix in SUFFIXES else [])):
                self.loose.setdefault(key, []).append(file)
                self.bare.setdefault(key.rpartition("/")[2], []).append(file)

    def find(self, beside: Path, cell: str) -> str:
        written = _normal(cell)
        for name in (_normal(f"{beside.as_posix()}/{written}"), written.removeprefix(self.root)):
            if name in self.exact or len(self.loose.get(name.casefold(), [])) == 1:
                return self.exact.get(name) or self.loose[name.casefold()][0]
        found = [] if "/" in written else self.bare.get(written.casefold(), [])
        if len(found) > 1:
            raise UserError(f"'{cell}' could be {found[0]} or {found[1]}: write its folder and ending in the table")
        return found[0] if found else ""


def _normal(path: str) -> str:
    """With forward slashes, and accents composed: macOS stores them apart from their letters."""
    path = unicodedata.normalize("NFC", path).replace("\\", "/")
    return PurePosixPath(os.path.normpath(path)).as_posix() if path else ""


def _unified(cells: pd.Series) -> pd.Series:
    """Each name in its commonest spelling."""
    spelling = {fold(name): name for name, _ in sorted(cells.value_counts().items(), key=lambda item: item[::-1])}
    return cells.map({name: key if (key := fold(name)).isdigit() else spelling[key] for name in cells.unique()})


def _measurements(table: pd.DataFrame, path: Path) -> pd.Series:
    """The table's one column. Among numbers, a word such as NA can only mean unknown."""
    return numbers(table.mask(table.map(fold).isin({"unknown", *MISSING}), ""), table.columns[0], path)


def _groups(cells: pd.Series, path: Path) -> pd.Series:
    groups = _unified(cells).mask(cells.map(fold) == "unknown", "")
    names = groups[groups != ""].drop_duplicates()
    if len(names) > MAX_GROUPS or (
        len(names) > 10 and names.str.fullmatch(r"[+-]?[1-9]\d*([.,]\d+)?").all() and cells.name != "site"
    ):
        raise UserError(f"{path}: column '{cells.name}' has {len(names):,} values. If it is a number, give it `bins`")
    return groups


def _with_classes(source: Source, settings: OwnImages, where: Path) -> Source:
    labels, found = source.cases["label"], sorted(set(source.cases["label"]), key=natural)
    if settings.positive is not None and len(found) > 2 and not settings.classes:
        if not (positive := next((name for name in found if fold(name) == fold(settings.positive)), None)):
            raise UserError(
                f"{where}: no class '{settings.positive}' ({suggest(settings.positive, found[:MAX_CLASSES])})"
            )
        _require_one_spelling(found, where)
        others = [name for name in found if name != positive]
        source.remarks.append(f"The class 'not {positive}' is {', '.join(others[:20])}{', ...' * (len(others) > 20)}.")
        source.cases = source.cases.assign(label=labels.where(labels == positive, f"not {positive}"))
    source.classes = _ordered(source.cases["label"], settings, where)
    return source


def _require_one_spelling(classes: list[str], where: Path) -> None:
    folded = set(map(fold, classes))
    if len(classes) > 2 and folded <= NEGATIVE | POSITIVE and not folded <= {"-1", "0", "1"}:
        raise UserError(f"{where}: the classes {', '.join(classes)} spell yes and no in several ways; use one pair")


def _ordered(labels: Iterable[str], settings: OwnImages, where: Path) -> list[str]:
    """The classes in natural order. Of two, the positive one is last."""
    classes = sorted(set(labels), key=natural)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(f"{where} has {len(classes):,} classes ({', '.join(classes[:5])}); 2 to {MAX_CLASSES} work")
    if settings.positive is not None and settings.classes:
        raise UserError(f"{where}: give `positive` or `classes`, not both; of two `classes`, the last is positive")
    _require_one_spelling(classes, where)
    folded = set(map(fold, classes))
    if len(classes) > 2 or settings.classes:
        return classes
    if settings.positive is None:
        if not (folded & NEGATIVE and folded & POSITIVE):
            raise UserError(f"{where}: which of {' and '.join(classes)} is the finding? Set the cohort's `positive`")
        return sorted(classes, key=lambda name: fold(name) in POSITIVE)
    if fold(settings.positive) not in folded:
        raise UserError(f"{where}: no class '{settings.positive}' ({suggest(settings.positive, classes)})")
    return sorted(classes, key=lambda name: fold(name) == fold(str(settings.positive)))
