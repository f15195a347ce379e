"""Turn a raw data set into a cohort: choose the cases, split them by subject, and decode each image once."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairtrial.cohorts import archives, columns, findings, grades, pilots, splits, subjects
from fairtrial.cohorts.array_files import keep_rows
from fairtrial.cohorts.cohort import (
    COPY_OF,
    GIVEN_ID,
    HEIGHT,
    IMAGES,
    SPLITS,
    SUBSET,
    THUMBNAILS,
    WIDTH,
    features_file,
    hash_column,
    write_cases,
)
from fairtrial.cohorts.decoding import decode_all, decoder, each
from fairtrial.cohorts.features.writing import layout_of, write_all
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.options import option
from fairtrial.cohorts.readers import (
    class_folders,
    fairvlmed,
    fitzpatrick,
    isic,
    manifest,
    medmnist,
    milk,
    odir,
    official,
    retinopathy,
    rsna,
)
from fairtrial.cohorts.reuse import OtherCohorts
from fairtrial.cohorts.settings import CohortSettings, Manifest, ReaderSettings
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError, listed
from fairtrial.config.remarks import Exclusion, Remarks
from fairtrial.config.settings import suggest
from fairtrial.tables.names import fold

CHECKSUM = "file checksum"  # a column of the cases; the name of an attribute has no space
READERS: dict[str, Callable[[Folder, Any], Source]] = {
    "aptos": retinopathy.read_aptos,
    "eyepacs": retinopathy.read_eyepacs,
    "fairvlmed": fairvlmed.read,
    "fitzpatrick17k": fitzpatrick.read,
    "folders": class_folders.read,
    "isic2019": isic.read,
    "manifest": manifest.read,
    "medmnist": medmnist.read,
    "milk10k": milk.read,
    "odir5k": odir.read,
    "rsna": rsna.read,
}


def prepare(settings: CohortSettings, raw: Folder, out: Path, others: OtherCohorts | None = None) -> None:
    with archives.opened(raw) as folder:
        source = READERS[settings.reader](folder, settings)
        with source.noting():
            cases, classes = _make(settings, source, folder, out, others)
    if source.problems:
        raise UserError(listed(source.problems))
    of_inputs = list(map(hash_column, source.features)) or [WIDTH, HEIGHT]
    measured = [*(name for name in cases if name.startswith("ita_")), *of_inputs, GIVEN_ID, COPY_OF]
    write_cases(
        out,
        cases[["case", "subject", "split", "label", "note", "image_hash", *settings.attribute_names(), *measured]],
        source=settings.reader,
        synthetic=False,
        unit=source.unit,
        task=settings.task(),
        classes=classes,
        cuts=grades.cuts_among(classes, settings),
        attributes=settings.attribute_names(),
        features={name: layout_of(file) for name, file in source.features.items()},
        remarks=source.remarks,
        settings=settings.model_dump(mode="json"),
    )


def _make(
    settings: CohortSettings, source: Source, folder: Folder, out: Path, others: OtherCohorts | None
) -> tuple[pd.DataFrame, list[str]]:
    remarks = source.remarks
    cases, classes = _relabel(source.cases, source.classes, {new.name: new.of for new in settings.classes})
    if settings.ordinal:
        classes = grades.in_order(classes, settings)
        grades.cuts_among(classes, settings)  # a wrong one stops before the images are decoded
    cases = _present(cases, settings, folder.path, source)
    cases, classes = _without_rare(cases, classes, settings, remarks)
    remarks += _official_remarks(cases, settings, folder)

    def checksum(file: str) -> str:
        return folder.checksums.get(file) or hashlib.sha256(source.content(file)).hexdigest()

    cases[GIVEN_ID] = cases["subject"]
    if not source.features:
        cases[CHECKSUM] = list(each("hashing", checksum, cases["file"].tolist()))
        cases["subject"] = subjects.link_same_files(cases, cases[CHECKSUM], decoder(source, settings))
    set_aside = pilots.set_aside(cases, settings.pilot, remarks)
    uncapped = _split(cases.drop(set_aside.index), settings, source, folder)
    cases = splits.cap(uncapped, {str(name): limit for name, limit in settings.max_subjects.items()}, settings.seed)
    if capped := len(cases) < len(uncapped):
        text = f"Subset: a seeded cap on subjects keeps {len(cases):,} of {len(uncapped):,} cases."
        remarks.append(Exclusion.of(len(uncapped) - len(cases), "beyond a seeded cap on subjects", text, SUBSET))
    if piloted := bool(settings.pilot and settings.pilot.run):
        cases = pilots.tested_on(set_aside, cases, settings.seed, remarks)
    cases = _decoded(cases.sort_values("case"), settings, source, out, others).reset_index(drop=True)
    cases = _without_leaks(cases, classes, settings, source, out, split_is_final=capped or piloted)

    if empty := [split for split in SPLITS if not (cases["split"] == split).any()]:
        raise UserError(f"{folder.path}: none of the {len(cases)} cases falls in the split {empty[0]}")
    remarks += splits.leakage(cases, "a vector" if source.features else "an image")
    cases["note"] = columns.notes(cases, settings, folder, remarks)
    cases = columns.with_groups(cases, settings, folder, remarks)
    if settings.task() != "findings":
        return cases.assign(label=cases["label"].map(classes.index)), classes
    cases, classes = _without_rare(cases, classes, settings, remarks)  # caps and copies may have thinned one out
    if _split_is_given(settings, source):
        return findings.without_one_sided(cases, classes, remarks)
    return cases, classes


def _without_rare(
    cases: pd.DataFrame, classes: list[str], settings: ReaderSettings, remarks: Remarks
) -> tuple[pd.DataFrame, list[str]]:
    if isinstance(settings, Manifest) and settings.findings:
        return findings.without_rare(cases, classes, settings.min_subjects, remarks)
    return cases, classes


def _split_is_given(settings: ReaderSettings, source: Source) -> bool:
    return bool(settings.split_files or settings.official_split or source.keep_split)


def _official_remarks(cases: pd.DataFrame, settings: CohortSettings, folder: Folder) -> list[str]:
    name = settings.name if settings.reader == "medmnist" else settings.reader
    if name in official.SEPARATE_TEST_SET and settings.official_split:
        cases = cases[cases["split"] != "test"]
    return official.compare(name, folder, cases["file"].nunique())


def _relabel(cases: pd.DataFrame, classes: list[str], merged: dict[str, list[str]]) -> tuple[pd.DataFrame, list[str]]:
    if not merged:
        return cases, classes
    spellings = {fold(name): name for name in classes}
    merged = {name: [spellings.get(fold(old), old) for old in olds] for name, olds in merged.items()}
    listed = [old for olds in merged.values() for old in olds]
    if unknown := [name for name in listed if name not in classes]:
        raise UserError(f"classes: the data set has no class '{unknown[0]}' ({suggest(unknown[0], classes)})")
    if wrong := [name for name in classes if listed.count(name) != 1]:
        raise UserError(f"classes: list each of the data set's classes exactly once; see {', '.join(wrong)}")
    new = {old: name for name, olds in merged.items() for old in olds}
    return cases.assign(label=cases["label"].map(new)), list(merged)


def _present(cases: pd.DataFrame, settings: ReaderSettings, raw: Path, source: Source) -> pd.DataFrame:
    if cases.empty:
        raise UserError(f"the table of labels in {raw} has no rows")
    absent = cases["file"] == ""
    if absent.all() or (absent.any() and settings.missing_images == "error"):
        fix = "" if absent.all() else ". Add them, or set `missing_images: skip` for this cohort"
        first = ", ".join(cases.loc[absent, "case"].head(3))
        raise UserError(f"{raw} has no image for {absent.sum():,} of {len(cases):,} rows, such as {first}{fix}")
    what, why = ("vector", "without a vector") if source.features else ("image", "whose file was missing")
    return _without(cases, absent, f"rows have no {what}", why, settings, source.remarks).reset_index(drop=True)


def _decoded(
    cases: pd.DataFrame, settings: ReaderSettings, source: Source, out: Path, others: OtherCohorts | None
) -> pd.DataFrame:
    if source.features:
        found, inputs, fault = write_all(cases, source.features, out, source.remarks), "vectors", "not finite"
    else:
        decode = decoder(source, settings, settings.tone_estimators())
        if others and not source.decode_array:
            decode = others.sparing(decode, dict(zip(cases["file"], cases[CHECKSUM], strict=True)), settings)
        found, inputs, fault = (
            decode_all(cases, decode, settings.image_size, out, source.remarks),
            "images",
            "unreadable",
        )
    cases = cases.join(found)
    unreadable = cases["unreadable"] != ""
    if unreadable.any() and settings.unreadable_images == "error":
        fix = f"Replace these {inputs}, or leave them out with {option('unreadable_images: skip')}."
        source.problems += [*cases.loc[unreadable, "unreadable"], fix]
    return _without(cases, unreadable, f"{inputs} are {fault}", f"that were {fault}", settings, source.remarks)


def _without(
    cases: pd.DataFrame, skipped: pd.Series, problem: str, why: str, settings: ReaderSettings, remarks: Remarks
) -> pd.DataFrame:
    """Skipped cases are counted by class and group, as losing one group's images is a bias of its own."""
    if skipped.any():
        text = f"Subset: {skipped.sum():,} of {len(cases):,} {problem} and were skipped."
        remarks.append(Exclusion.of(skipped.sum(), why, text, SUBSET))
        grouped = columns.with_bins(cases, settings)
        by_class = [] if settings.task() == "findings" else ["label"]
        for name in [*by_class, *(name for name in settings.grouped() if name in cases)]:
            counts = skipped.groupby(grouped[name].replace("", "unknown")).agg(["sum", "size"])
            shares = ", ".join(f"{group} {lost:,} of {size:,}" for group, (lost, size) in counts.iterrows())
            remarks.append(f"Skipped by {name}: {shares}.")
    return cases[~skipped]


def _without_leaks(
    cases: pd.DataFrame,
    classes: list[str],
    settings: CohortSettings,
    source: Source,
    out: Path,
    *,
    split_is_final: bool,
) -> pd.DataFrame:
    """Most copies show only in the decoded images. Those come after the split, so that a cap spares the decoding."""
    # A remark on copies with different labels quotes them.
    named = cases.assign(label=findings.in_words(cases["label"], classes)) if settings.task() == "findings" else cases
    if source.features:
        linked, what = subjects.with_equal_vectors_linked(named, source.features, source.remarks), "vector"
    else:
        thumbnails = np.load(out / THUMBNAILS, mmap_mode="r") if settings.copies == "alike" else None
        linked, what = subjects.with_copies_linked(named, thumbnails, source.remarks), "image"
    linked = linked.assign(label=cases["label"])
    if _split_is_given(settings, source):
        if settings.parted_subjects == "keep" or not (leaking := subjects.parted(linked, source.remarks, what)).any():
            return linked
        for name in list(map(features_file, source.features)) or (IMAGES, THUMBNAILS):
            keep_rows(out / name, ~leaking)
        return linked[~leaking].reset_index(drop=True)
    if split_is_final or linked["subject"].equals(cases["subject"]):
        return linked.assign(split=linked["subject"].map(cases.groupby("subject")["split"].first()))
    return linked.assign(split=splits.hold_out(linked, settings.split.shares(), settings.seed))


def _split(cases: pd.DataFrame, settings: CohortSettings, source: Source, folder: Folder) -> pd.DataFrame:
    shares = settings.split.shares()
    if settings.split_files:
        return columns.with_listed_split(cases, settings.split_files, folder, source.remarks)
    if not (settings.official_split or source.keep_split):
        return cases.assign(split=splits.hold_out(cases, shares, settings.seed))
    if "split" not in cases:
        raise UserError(f"official_split: {folder.path} holds no official split with labels")
    if settings.reader == "manifest" and not (cases["split"] == "train").any():
        raise UserError(
            f"{folder.path}: no row's split is train. For an external cohort, set `columns: {{split: null}}`"
        )
    if not (cases["split"] == "val").any():
        training = cases["split"] == "train"
        cases.loc[training, "split"] = splits.hold_out(cases[training], {"val": shares["val"]}, settings.seed)
    return cases
