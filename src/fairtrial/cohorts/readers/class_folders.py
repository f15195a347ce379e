"""A user's own images, sorted into a folder per class."""

import re
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import DOUBTFUL
from fairtrial.cohorts.folder import IMAGE_SUFFIXES, Folder
from fairtrial.cohorts.images.pictures import KINDS
from fairtrial.cohorts.readers import manifest_columns
from fairtrial.cohorts.readers.paths import normal
from fairtrial.cohorts.settings import ClassFolders
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.names import SPLIT_WORDS, fold

_MASK = r"(?i)(^|[\W_])(masks?|seg|segmentations?|gt)([\W_]|$)"


def read(folder: Folder, settings: ClassFolders) -> Source:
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
    files = [file for file in folder.files if file.suffix.lower() in IMAGE_SUFFIXES or _is_dicom(file)]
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
