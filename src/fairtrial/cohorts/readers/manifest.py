"""A user's own images: listed in a manifest, or sorted into a folder per class."""

import re
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import DOUBTFUL, FOR_TRIALS
from fairtrial.cohorts.images.pictures import KINDS, SUFFIXES
from fairtrial.cohorts.readers import manifest_columns
from fairtrial.cohorts.readers.joins import joined
from fairtrial.cohorts.readers.paths import Paths, normal
from fairtrial.cohorts.settings import ClassFolders, Manifest
from fairtrial.cohorts.source import Folder, Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.meaning import settled_labels
from fairtrial.tables.names import MISSING, SPLIT_WORDS, column_name, fold
from fairtrial.tables.reading import bad_cells

ROLES = ("image", "label", "subject", "split", "site", "text")
# A role's column under another name would silently leak patients, or deal a fixed split anew.
LOOKALIKES = {
    "subject": r"(patient|subject|lesion|person|participant)s?_?(id|no|nr|number)?$",
    "split": r".*split|set$",
}
_MASK = r"(?i)(^|[\W_])(masks?|seg|segmentations?|gt)([\W_]|$)"


def read_manifest(folder: Folder, settings: Manifest) -> Source:
    path = folder.require(settings.file)
    source = read_rows(path, settings, partial(Paths(folder).find, folder.relative(path).parent), folder=folder)
    if source.cases.empty:
        raise UserError("\n".join(source.problems) or f"{path} has no rows")
    return manifest_columns.with_classes(source, settings, path)


def read_rows(
    path: Path, settings: Manifest, locate: Callable[[str], str], *, labelled: bool = True, folder: Folder | None = None
) -> Source:
    """A manifest's rows. Faulty ones are left out and described in `problems`. `locate` gives "" for no file."""
    names = {role: column_name(name) for role in ROLES if (name := settings.columns.get(role, role))}  # type: ignore[call-overload]
    needed = {"image", *settings.columns, *(["label"] if labelled else [])}
    attributes = {
        name: names.get(name, name) if name == "site" else name
        for name in settings.recorded()
        if name not in settings.dicom_tags
    }
    source = Source(pd.DataFrame(), [])
    wanted = [*(name for role, name in names.items() if role in needed), *attributes.values()]
    notes: list[str] = []
    table = joined(path, wanted, settings.join, folder, settings.encoding, notes)
    source.remarks += notes
    names = {role: name for role, name in names.items() if name in table}
    if "image" not in names or (labelled and "label" not in names):
        raise UserError(f"{path}: `columns` cannot do without image and label")
    if labelled:
        labels, remarks = settled_labels(table[names["label"]], settings.blank_labels, settings.uncertain_labels)
        table = table.assign(**{names["label"]: labels})[labels.notna()]
        source.remarks += remarks
    faulty = pd.Series(False, table.index)

    def refuse(wrong: pd.Series, column: str, problem: str) -> None:
        if wrong.any():
            source.problems.append(str(bad_cells(path, table[column], wrong.to_numpy(), problem)))
            faulty[wrong] = True

    images = table[names["image"]]
    cases = pd.DataFrame({"case": images.map(normal), "file": images.map(locate)})
    cases["row"] = [f"{path}, row {row}" for row in table.index]
    refuse(images == "", names["image"], "is blank")
    image_ids = cases["file"].where(cases["file"] != "", cases["case"])
    if settings.repeated_images == "error":
        advice = "lists an image more than once (`repeated_images: merge` makes one case of rows that agree)"
        refuse(image_ids.duplicated(keep=False) & (images != ""), names["image"], advice)
    if settings.missing_images == "error":
        advice = "names no file in the data set's folder (`missing_images: skip` leaves such rows out)"
        refuse((cases["file"] == "") & (images != ""), names["image"], advice)

    cases["subject"] = cases["case"]
    if "subject" in names:
        cases["subject"] = manifest_columns.subjects(table[names["subject"]], cases["case"], source, path)
    if "label" in names:
        cases["label"] = manifest_columns.unified(table[names["label"]])
    if labelled:
        advice = "has no class (`blank_labels` can be negative or skip)"
        refuse(cases["label"] == "", names["label"], advice)
        refuse(cases["label"].map(fold).isin(MISSING), names["label"], "has no class")
    if "split" in names:
        cases["split"], source.keep_split = table[names["split"]].map(fold).map(SPLIT_WORDS), True
        refuse(cases["split"].isna(), names["split"], "must be train, val or test")
    if "text" in names:
        cases["note"] = table[names["text"]]
    for name, column in attributes.items():
        cases[name] = manifest_columns.attribute(name, table[column], settings, source, path)

    if settings.repeated_images == "merge":
        columns = {"note" if role == "text" else role: column for role, column in names.items()} | attributes
        for name in (name for name in columns if name in cases):
            differs = cases[name].groupby(image_ids).transform("nunique", dropna=False) > 1
            refuse(differs & (cases["file"] != ""), columns[name], "differs between the rows of one image")
        if (later := image_ids.duplicated() & ~faulty).any():
            source.remarks.append(f"{later.sum():,} rows repeat an earlier row's image, and were merged with it.")
        faulty |= later

    used = {*attributes.values(), *(names[role] for role in names if role != "site")}
    _point_out_unused(
        [column for column in table if column not in used], names if labelled else LOOKALIKES, settings, source, path
    )
    source.cases = cases[~faulty]
    if len(source.cases):
        manifest_columns.add_from_files(source, settings, path, has_subjects="subject" in names)
    return source


def _point_out_unused(
    unused: list[str], filled: dict[str, str], settings: Manifest, source: Source, path: Path
) -> None:
    settled = {*filled, *settings.columns, *(["subject"] if settings.subject_tag or settings.subject_pattern else [])}
    for role, pattern in LOOKALIKES.items():
        if role not in settled and (similar := [column for column in unused if re.match(pattern, column)]):
            source.problems.append(
                f"{path}: if '{similar[0]}' is the {role}, set `columns: {{{role}: {similar[0]}}}`; "
                f"if there is none, `columns: {{{role}: null}}`"
            )
    if unused:
        source.remarks.append(
            Remark(FOR_TRIALS, f"Columns that `attributes` does not list are unused: {', '.join(unused)}.")
        )


def read_folders(folder: Folder, settings: ClassFolders) -> Source:
    """`[split/]class/.../image`, below any single folder that wraps them all."""
    images = image_files(folder)
    paths = {file: normal(folder.relative(file).as_posix()) for file in images}
    files = [file for file in images if not any(fnmatchcase(paths[file], pattern) for pattern in settings.exclude)]
    if not files:
        raise UserError(f"`exclude` leaves no image in {folder.path}")
    parts = [folder.relative(file).parts for file in files]
    while len({own[0] for own in parts}) == 1 and min(map(len, parts)) > 2:
        parts = [own[1:] for own in parts]
    split = all(fold(own[0]) in SPLIT_WORDS for own in parts)
    if stray := [file for file, own in zip(files, parts, strict=True) if len(own) < 2 + split]:
        raise UserError(f"{stray[0]} is in no class's folder ({len(stray):,} such images)")
    if not split and (named := [own[0] for own in parts if fold(own[0]) in SPLIT_WORDS]):
        file, own = next(pair for pair in zip(files, parts, strict=True) if fold(pair[1][0]) not in SPLIT_WORDS)
        beside = folder.relative(file).parents[len(own) - 2].as_posix()
        raise UserError(
            f"{folder.path}: '{named[0]}' names a split, but the folder {beside} beside it does not. "
            f"If that is a stray copy, set `exclude: ['{beside}/*']`"
        )
    ids = [normal("/".join(own)) for own in parts]
    cases = pd.DataFrame({"case": ids, "subject": ids, "file": list(map(str, files))})
    cases["label"] = manifest_columns.unified(pd.Series([own[split] for own in parts]))
    if split:
        cases["split"] = [SPLIT_WORDS[fold(own[0])] for own in parts]
    source = Source(cases, [], remarks=passed_over(folder, images), keep_split=split)
    if len(files) < len(images):
        source.remarks.append(f"`exclude` leaves out {len(images) - len(files):,} images.")
    if 0 < len(masks := [(name, found[2]) for name in ids if (found := re.search(_MASK, name))]) < len(ids):
        text = f"Doubtful images: {len(masks):,} are named like masks, such as {masks[0][0]}."
        source.remarks.append(Remark(DOUBTFUL, f"{text} `exclude: ['*{masks[0][1]}*']` leaves them out."))
    manifest_columns.add_from_files(source, settings, folder.path, has_subjects=False)
    return manifest_columns.with_classes(source, settings, folder.path)


def image_files(folder: Folder) -> list[Path]:
    # A DICOM file often has no ending, or a number from its UID in place of one.
    files = [file for file in folder.files if file.suffix.lower() in SUFFIXES or _is_dicom(file)]
    if not files:
        raise UserError(f"{folder.path} holds no {KINDS} file")
    return files


def passed_over(folder: Folder, images: list[Path]) -> Remarks:
    """A remark on the folder's other files, if it has any."""
    endings = Counter(file.suffix.lower() or "no ending" for file in sorted(set(folder.files) - set(images)))
    counts = ", ".join(f"{count:,} with {ending}" for ending, count in endings.most_common(8))
    return [f"{endings.total():,} files are no images, and were passed over: {counts}."] if endings else []


def _is_dicom(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(132)[128:] == b"DICM" and file.name != "DICOMDIR"
