"""Images or features outside the pipeline as a cohort, for `fairtrial predict` and `fairtrial site`."""

import sys
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import FOR_TRIALS, Cohort, hash_column, write_cases
from fairtrial.cohorts.columns import with_bins
from fairtrial.cohorts.decoding import decode_all, decoder
from fairtrial.cohorts.features.files import ArrayFile
from fairtrial.cohorts.features.matching import place_column, row_ids
from fairtrial.cohorts.features.writing import layout_of, write_all
from fairtrial.cohorts.folder import Folder, is_array
from fairtrial.cohorts.images.preparation import Preparation
from fairtrial.cohorts.options import with_flags
from fairtrial.cohorts.readers.class_folders import image_files, passed_over
from fairtrial.cohorts.readers.image_search import Search
from fairtrial.cohorts.readers.manifest import ManifestTable
from fairtrial.cohorts.readers.subject_ids import SUBJECTS, SubjectFinder
from fairtrial.cohorts.settings import Manifest, OwnImages
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError, listed
from fairtrial.config.remarks import Remarks
from fairtrial.config.settings import parse
from fairtrial.tables.names import fold

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz")
FLAGS = {
    "missing_images: skip": "--skip",
    "columns.image": "--image",
    "blank_labels": "",
    "images": "",
    "repeated_images: findings": "",
}


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLES and not is_array(path)


def read_images(
    path: Path,
    *,
    labelled: bool = False,
    skip: bool = False,
    columns: Mapping[str, str | None] | None = None,
    encoding: str | None = None,
    grouped: dict[str, list[float]] | None = None,
    features: dict[str, Path] | None = None,
) -> Source:
    """A manifest, a folder, or one image. In a folder, a labelled image's class is its first subfolder.

    `grouped` names further columns to read as groups, each with its cut points if it holds numbers. `features`
    take the place of a manifest's images.
    """
    if is_table(path):
        # Nothing is split, so a column that only looks like a role does no harm.
        roles = {"split": None, **(columns or {})}
        values = {
            "columns": roles,
            "missing_images": "skip" if skip else "error",
            "repeated_images": "merge",
            "blank_labels": "class",  # a label that is none of the agreed classes is refused later
            "encoding": encoding,
            "features": {name: str(file) for name, file in (features or {}).items()},
            "attributes": list(grouped or {}),
            "bins": {name: cuts for name, cuts in (grouped or {}).items() if cuts},
        }
        settings = parse(Manifest, {"reader": "manifest", "dataset": "own", **values}, str(path))
        table = ManifestTable(path, settings, labelled=labelled)
        with with_flags(FLAGS):
            source = table.with_features(features) if features else table.as_source(partial(_locate, path))
        source.cases = with_bins(source.cases, settings)
        if numeric := [name for name in grouped or () if pd.api.types.is_numeric_dtype(source.cases[name])]:
            raise UserError(f"{path}: {numeric[0]} holds numbers, so it needs `bins`")
        return source
    if not path.exists():
        raise UserError(f"{path} does not exist")
    if grouped:
        raise UserError(f"{path} is no table, so it has no column {', '.join(grouped)}: give a manifest")
    folder = Folder(path) if path.is_dir() else None
    files = image_files(folder, folder.files) if folder else [path]
    ids = [file.relative_to(path).as_posix() if folder else file.name for file in files]
    cases = pd.DataFrame({"case": ids, "path": ids, "file": list(map(str, files))})
    cases = cases.assign(label=[name.split("/")[0] for name in ids]) if labelled else cases
    source = Source(cases, [], remarks=passed_over(folder.files, files) if folder else [])
    cases["subject"] = SubjectFinder(source, OwnImages(dataset="own"), path).subjects(strict=labelled)
    return source


def rows_of(name: str, file: ArrayFile) -> Source:
    """Features without a table. Each row is a case, and its own subject."""
    ids = row_ids(file.count)
    cases = pd.DataFrame(
        dict.fromkeys(["case", "subject", "file", "row"], ids) | {place_column(name): range(file.count)}
    )
    return Source(cases, [], unit="image", features={name: file})


def _locate(manifest: Path, table: pd.DataFrame, image: str, label: str | None, remarks: Remarks) -> pd.DataFrame:
    """The table's folder is searched only if a plain path fails."""
    plain = pd.DataFrame({"file": table[image].map(partial(_beside, manifest)), "path": table[image]})
    if (plain["file"] != "").all():
        return plain
    searched = Search(Folder(manifest.parent), ".").images(table, image, label, remarks)
    return plain.where(plain["file"] != "", searched)


def _beside(manifest: Path, cell: str) -> str:
    spellings = (manifest.parent / unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD"))
    return next((str(file) for file in spellings if file.is_file()), "")


def as_cohort(
    source: Source,
    classes: list[str],
    preparation: Preparation | None,
    split: str,
    out: Path,
    *,
    skip: bool = False,
    attributes: Sequence[str] = (),
) -> Cohort:
    """All cases in one split, in their order and with the table's row as `origin`. Features need no `preparation`."""
    cases = source.cases[source.cases["file"] != ""]
    if split == "train":
        labels = cases["label"].map(fold).map({fold(name): index for index, name in enumerate(classes)})
        if strange := sorted(set(cases.loc[labels.isna(), "label"])):
            source.problems.append(f"the label '{strange[0]}' is none of the classes {', '.join(classes)}")
    if preparation is None:
        decoded = write_all(cases, source.features, out, source.remarks)
    else:
        decoded = decode_all(cases, decoder(source, preparation), preparation.image_size, out, source.remarks)
    unreadable = decoded.loc[decoded["unreadable"] != "", "unreadable"].tolist()
    if problems := source.problems + ([] if skip else unreadable):
        raise UserError(listed(problems))
    cases = cases.join(decoded)[decoded["unreadable"] == ""]
    if skipped := len(source.cases) - len(cases):
        print(listed([*unreadable, f"Skipped {skipped:,} missing or unreadable {source.item}s."]), file=sys.stderr)
    for remark in filter(str, source.remarks):
        if getattr(remark, "kind", "") not in ((FOR_TRIALS,) if split == "train" else (FOR_TRIALS, SUBJECTS)):
            print(f"note: {remark}", file=sys.stderr)
    if cases.empty:
        raise UserError(f"there is no {source.item} to read")
    cases = cases.assign(origin=cases.index, split=split, note=cases.get("note", ""))
    cases = cases.assign(label=labels.astype(int) if split == "train" else -1)
    further = [*attributes, *map(hash_column, source.features)]
    kept = cases[["case", "subject", "split", "label", "note", "image_hash", "origin", *further]].reset_index(drop=True)
    features = {name: layout_of(file) for name, file in source.features.items()}
    write_cases(out, kept, unit=source.unit, classes=classes, attributes=list(attributes), features=features)
    return Cohort.read(out)
