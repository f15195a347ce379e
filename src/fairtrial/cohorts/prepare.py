"""Turn a raw data set into a cohort: choose the cases, split them by subject, and decode each image once."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from tqdm import tqdm

from fairtrial.cohorts import columns, images, splits, tone
from fairtrial.cohorts.cohort import SPLITS, create_images, write_cases
from fairtrial.cohorts.readers import fairvlmed, isic, medmnist, odir, retinopathy, rsna
from fairtrial.cohorts.settings import CohortSettings, Prepared
from fairtrial.cohorts.source import Folder, Source
from fairtrial.errors import UserError
from fairtrial.settings import suggest

T = TypeVar("T")

READERS: dict[str, Callable[[Folder, Any], Source]] = {
    "aptos": retinopathy.read_aptos,
    "eyepacs": retinopathy.read_eyepacs,
    "fairvlmed": fairvlmed.read,
    "isic2019": isic.read,
    "medmnist": medmnist.read,
    "odir5k": odir.read,
    "rsna": rsna.read,
}


def prepare(settings: CohortSettings, raw: Path, out: Path) -> None:
    folder = Folder(raw)
    source = READERS[settings.reader](folder, settings)
    remarks = source.remarks
    cases, classes = _relabel(source.cases, source.classes, {new.name: new.of for new in settings.classes})
    cases = _present(cases, settings, raw, remarks)

    hashes = _each("hashing", lambda file: images.content_hash(source.content(file)), cases["file"].tolist())
    cases["subject"] = splits.link_identical(cases["subject"], pd.Series(list(hashes), cases.index))
    cases = _split(cases, settings, source, folder)
    capped = splits.cap(cases, {str(name): limit for name, limit in settings.max_subjects.items()}, settings.seed)
    if len(capped) < len(cases):
        remarks.append(f"Subset: a seeded cap on subjects keeps {len(capped):,} of {len(cases):,} cases.")
    cases = capped.sort_values("case").reset_index(drop=True)
    if empty := [split for split in SPLITS if not (cases["split"] == split).any()]:
        raise UserError(f"{raw}: none of the {len(cases)} cases falls in the split {empty[0]}")
    remarks += splits.leakage(cases)

    cases["note"] = columns.notes(cases, settings, folder, remarks)
    cases = cases.join(_decode(cases["file"].tolist(), source, settings, out))
    cases = columns.with_groups(cases, settings, folder, remarks)
    cases["label"] = cases["label"].map(classes.index)
    angles = [name for name in cases if name.startswith("ita_")]
    write_cases(
        out,
        cases[["case", "subject", "split", "label", "note", "image_hash", *settings.attributes(), *angles]],
        source=settings.reader,
        synthetic=False,
        classes=classes,
        attributes=settings.attributes(),
        remarks=remarks,
        settings=settings.model_dump(mode="json"),
    )


def _relabel(cases: pd.DataFrame, classes: list[str], merged: dict[str, list[str]]) -> tuple[pd.DataFrame, list[str]]:
    if not merged:
        return cases, classes
    listed = [old for olds in merged.values() for old in olds]
    if unknown := [name for name in listed if name not in classes]:
        raise UserError(f"classes: the data set has no class '{unknown[0]}' ({suggest(unknown[0], classes)})")
    if wrong := [name for name in classes if listed.count(name) != 1]:
        raise UserError(f"classes: list each of the data set's classes exactly once; see {', '.join(wrong)}")
    new = {old: name for name, olds in merged.items() for old in olds}
    return cases.assign(label=cases["label"].map(new)), list(merged)


def _present(cases: pd.DataFrame, settings: Prepared, raw: Path, remarks: list[str]) -> pd.DataFrame:
    absent = cases["file"] == ""
    if absent.all() or (absent.any() and settings.missing_images == "error"):
        fix = "" if absent.all() else ". Add them, or set `missing_images: skip` for this cohort"
        first = ", ".join(cases.loc[absent, "case"].head(3))
        raise UserError(f"{raw} has no image for {absent.sum():,} of {len(cases):,} rows, such as {first}{fix}")
    if absent.any():
        remarks.append(f"Subset: {absent.sum():,} of {len(cases):,} rows have no image and were skipped.")
    return cases[~absent].reset_index(drop=True)


def _split(cases: pd.DataFrame, settings: Prepared, source: Source, folder: Folder) -> pd.DataFrame:
    shares = {"test": settings.split.test, "val": settings.split.val}
    if settings.split_files:
        return columns.with_listed_split(cases, settings.split_files, folder, source.remarks)
    if not (settings.official_split or source.keep_split):
        return cases.assign(split=splits.hold_out(cases, shares, settings.seed))
    if "split" not in cases:
        raise UserError(f"official_split: {folder.path} holds no official split with labels")
    if not (cases["split"] == "val").any():
        training = cases["split"] == "train"
        cases.loc[training, "split"] = splits.hold_out(cases[training], {"val": shares["val"]}, settings.seed)
    return cases


def _decode(files: list[str], source: Source, settings: Prepared, out: Path) -> pd.DataFrame:
    """Write the images, and return the hash and skin-tone angles of each."""
    estimators = [name for name in settings.tone.estimators if name != "supplied"] if settings.tone else []

    def decode(file: str) -> tuple[np.ndarray, dict[str, Any]]:
        try:
            image = source.decode(source.content(file), max(settings.size, tone.SIZE if estimators else 0))
        except Exception as error:  # each decoder has failures of its own
            raise UserError(f"{file} is not a readable image: {error}") from None
        pixels = images.square(image, settings.size)
        angles = {f"ita_{name}": tone.ESTIMATORS[name](images.square(image, tone.SIZE)) for name in estimators}
        return pixels, {"image_hash": images.content_hash(pixels.tobytes()), **angles}

    array, rows = create_images(out, len(files), settings.size), []
    for index, (pixels, row) in enumerate(_each("decoding", decode, files)):
        array[index] = pixels
        rows.append(row)
    array.flush()
    return pd.DataFrame(rows)


def _each(title: str, work: Callable[[str], T], files: Sequence[str]) -> Iterator[T]:
    """`work` on each file, in order, on threads. Chunks bound the results that wait in memory."""
    with ThreadPoolExecutor(4) as pool, tqdm(desc=title, total=len(files), unit="image", mininterval=1) as bar:
        for start in range(0, len(files), 256):
            for result in pool.map(work, files[start : start + 256]):
                bar.update()
                yield result
