"""A user's own images, sorted into a folder per class."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import DOUBTFUL
from fairtrial.cohorts.folder import PICTURE_SUFFIXES, Folder, is_array, is_dicom
from fairtrial.cohorts.images.pictures import KINDS
from fairtrial.cohorts.readers import classes, manifest_columns
from fairtrial.cohorts.readers.paths import normal
from fairtrial.cohorts.readers.subject_ids import SubjectFinder
from fairtrial.cohorts.settings import ClassFolders
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Exclusion, Remark, Remarks
from fairtrial.tables.names import SPLIT_WORDS, fold

_MASK = r"(?i)(^|[\W_])(masks?|seg|segmentations?|gt)([\W_]|$)"


def read(folder: Folder, settings: ClassFolders) -> Source:
    """`[split/]class/.../image`, below any single folder that wraps them all."""
    excluded = {file for file in folder.files if _is_excluded(folder, file, settings.exclude)}
    if excluded and len(excluded) == len(folder.files):
        raise UserError(f"`exclude` leaves no image in {folder.path}")
    others = [file for file in folder.files if file not in excluded]
    files = image_files(folder, others)
    if not is_array(files[0]) and (arrays := sum(map(is_array, others))) > 2 * len(files):
        raise UserError(
            f"{folder.path} holds {arrays:,} arrays and {len(files):,} pictures, and either could be the images. "
            "Leave the others out, as with `exclude: ['*.npy']`"
        )
    source = _sorted_by_class(folder, files)
    source.remarks += [*passed_over(others, files), *folder.remarks, *_masks(source.cases["case"])]
    if excluded:
        source.remarks.append(f"`exclude` leaves out {len(excluded):,} files.")
    labels = classes.unified(classes.settled(source.cases["label"], settings, source.remarks))
    wrong, problem = classes.unknown(labels, settings)
    if wrong.any():
        raise UserError(f"{folder.path}: the folder '{labels[wrong].iloc[0]}' {problem}")
    source.remarks.append(Exclusion.of(len(source.cases) - len(labels), "with a blank or uncertain label"))
    cases = source.cases = source.cases.loc[labels.index].assign(label=labels)
    cases["subject"] = SubjectFinder(source, settings, folder.path).subjects()
    manifest_columns.add_tags(source, settings, folder.path)
    manifest_columns.refuse_personal_groups(source, settings, folder.path)
    return classes.with_classes(source, settings, folder.path)


def _is_excluded(folder: Folder, file: Path, patterns: list[str]) -> bool:
    paths = (folder.relative(file).as_posix(), folder.address(file)) if patterns else ()
    return any(fnmatchcase(normal(path), pattern) for path in paths for pattern in patterns)


def _sorted_by_class(folder: Folder, files: list[Path]) -> Source:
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
    ids, paths = pd.Series([normal("/".join(own)) for own in parts]), pd.Series(map(folder.address, files))
    # Two zips may have members of one name.
    cases = pd.DataFrame({"case": ids.mask(ids.duplicated(keep=False), paths), "file": list(map(str, files))})
    cases = cases.assign(path=paths, label=[own[split] for own in parts])
    if split:
        cases["split"] = [SPLIT_WORDS[fold(own[0])] for own in parts]
    zips = Counter(str(folder.members[file].archive) for file in files if file in folder.members)
    remarks: Remarks = [Remark.local(f"{count:,} images are from {name}.") for name, count in zips.most_common(8)]
    return Source(cases, [], remarks=remarks, keep_split=split)


def _masks(names: pd.Series) -> Remarks:
    if not 0 < len(masks := [(name, found[2]) for name in names if (found := re.search(_MASK, name))]) < len(names):
        return []
    text = f"Doubtful images: {len(masks):,} are named like masks. `exclude: ['*{masks[0][1]}*']` leaves them out."
    return [Remark(DOUBTFUL, text), Remark.local(f"One image that is named like a mask is {masks[0][0]}.")]


def image_files(folder: Folder, files: list[Path]) -> list[Path]:
    """The pictures among these files, or the arrays if there are none."""
    pictures = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES or is_dicom(file)]
    if not (images := pictures or list(filter(is_array, files))):
        raise UserError(f"{folder.path} holds no {KINDS} file")
    return images


def passed_over(files: list[Path], images: list[Path]) -> Remarks:
    """Remarks on the other files, if there are any. What follows a dot may be a part of a patient's name."""
    endings = Counter(file.suffix.lower() or "no ending" for file in sorted(set(files) - set(images)))
    counts = ", ".join(f"{count:,} with {ending}" for ending, count in endings.most_common(8))
    text = f"{endings.total():,} files are no images, and were passed over."
    return [text, Remark.local(f"The files that were passed over: {counts}.")] if endings else []
