"""MedMNIST v2 (Yang et al. 2023): any 2-D set with one label per image."""

import io
import runpy
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fairtrial.cohorts.cohort import SPLITS
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.readers.classes import with_positive
from fairtrial.cohorts.settings import Medmnist
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.storage.digests import file_digest
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import SEXES, coded
from fairtrial.tables.ids import unique
from fairtrial.tables.labels import class_named
from fairtrial.tables.numbers import numbers
from fairtrial.tables.reading import read_table

# Of each set with two classes. BreastMNIST gives its cancers the label 0.
FINDINGS = {"breastmnist": "malignant", "pneumoniamnist": "pneumonia"}


def read(folder: Folder, settings: Medmnist) -> Source:
    sets = {name: info for name, info in _catalogue().items() if "3d" not in name and "multi-label" not in info["task"]}
    if settings.name not in sets:
        raise UserError(f"'{settings.name}' is no 2-D single-label MedMNIST set ({suggest(settings.name, sets)})")
    info, suffix = sets[settings.name], "" if settings.resolution == 28 else f"_{settings.resolution}"
    path = folder.require(f"{settings.name}{suffix}.npz")
    try:
        with np.load(path, allow_pickle=False) as archive:
            pixels = {split: archive[f"{split}_images"] for split in SPLITS}
            labels = {split: archive[f"{split}_labels"].ravel().astype(str) for split in SPLITS}
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is not a MedMNIST file: {error}") from None
    for split in SPLITS:
        if len(pixels[split]) != len(labels[split]) or pixels[split].dtype != np.uint8:
            raise UserError(f"{path}: {split}_images must be 8-bit, with one image for each of {split}_labels")
        if unknown := set(labels[split].tolist()) - set(info["label"]):
            raise UserError(f"{path}: {split}_labels holds {min(unknown)}, which is no class of {settings.name}")

    rows = [(f"{split}_{i}", split, info["label"][label]) for split in SPLITS for i, label in enumerate(labels[split])]
    cases = pd.DataFrame(rows, columns=["case", "split", "label"])
    cases["subject"] = cases["file"] = cases["case"]
    if settings.lesion_index:
        cases = _with_lesions(cases, folder.require(settings.lesion_index), folder.require("HAM10000_metadata.csv"))

    def content(case: str) -> bytes:
        split, index = case.split("_")
        buffer = io.BytesIO()
        np.save(buffer, pixels[split][int(index)])
        return buffer.getvalue()

    official = file_digest(path, "md5") == info[f"MD5{suffix}"]
    source = Source(
        cases,
        list(info["label"].values()),
        content,
        lambda content: Image.fromarray(np.load(io.BytesIO(content))).convert("RGB"),
        [f"{path.name} {'matches' if official else 'differs from'} the official file (MD5)."],
        unit="lesion" if settings.lesion_index else "image",
    )
    positives = [class_named(name, source.classes, path) for name in settings.positives()]
    if not positives and settings.name in FINDINGS:
        positives = [FINDINGS[settings.name]]
    return with_positive(source, positives, path) if positives else source


def _catalogue() -> dict[str, Any]:
    """The publisher's `INFO`, from its own file: importing the package would import torch."""
    package = find_spec("medmnist")
    if not package or not package.origin:
        raise UserError("the reader medmnist needs the package medmnist, which the light install lacks")
    return runpy.run_path(str(Path(package.origin).with_name("info.py")))["INFO"]


def _with_lesions(cases: pd.DataFrame, index_path: Path, metadata_path: Path) -> pd.DataFrame:
    index = read_table(index_path, ["split", "index"]).rename(columns={"source_image": "image_id"})
    if "image_id" not in index:
        raise UserError(f"{index_path} needs a column image_id")
    index["case"] = coded(index, "split", {name: name for name in SPLITS}, index_path) + "_" + index["index"]
    index = unique(index[["case", "image_id"]], "case", index_path)
    table = unique(read_table(metadata_path, ["lesion_id", "image_id", "age", "sex"]), "image_id", metadata_path)
    refuse(
        ~index["image_id"].isin(table["image_id"]),
        index["image_id"],
        index_path,
        "names images that are not in HAM10000",
    )
    if absent := sorted(set(cases["case"]) - set(index["case"])):
        raise UserError(f"{index_path} has no row for {len(absent)} images, such as {absent[0]}")
    lesions = pd.DataFrame(
        {
            "image_id": table["image_id"],
            "subject": table["lesion_id"].where(table["lesion_id"] != "", table["image_id"]),
            "age": numbers(table, "age", metadata_path),
            "sex": coded(table, "sex", SEXES, metadata_path),
        }
    )
    return cases.drop(columns="subject").merge(index, on="case").merge(lesions, on="image_id")
