"""Diabetic retinopathy in five grades: EyePACS 2015 and APTOS 2019."""

import threading
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.readers.sliced_zip import open_sliced_zip
from fairtrial.cohorts.settings import Retinopathy
from fairtrial.cohorts.source import Source
from fairtrial.config.errors import UserError
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import coded
from fairtrial.tables.ids import unique
from fairtrial.tables.reading import read_table

GRADES = {"0": "none", "1": "mild", "2": "moderate", "3": "severe", "4": "proliferative"}


def read_eyepacs(folder: Folder, settings: Retinopathy) -> Source:
    tables = {"train": folder.require("trainLabels.csv", "trainLabels15.csv")}
    if settings.official_split:
        tables["test"] = folder.require("retinopathy_solution.csv", "testLabels15.csv")
    parts = []
    members: dict[str, tuple[zipfile.ZipFile, str]] = {}
    for split, path in tables.items():
        part = _grades(path, "image", "level")
        patient = part["case"].str.extract(r"^(.+)_(?:left|right)$")[0]
        refuse(patient.isna(), part["case"], path, "is not like 10_left")
        parts.append(part.assign(subject=patient, split=split))
        if archive := open_sliced_zip(folder, f"{split}.zip"):
            members |= {Path(name).stem: (archive, name) for name in archive.namelist() if name.endswith(".jpeg")}
    cases = pd.concat(parts, ignore_index=True)
    loose = folder.locate(cases["case"], ".jpeg", ".jpg")
    cases["file"] = [file or (case if case in members else "") for file, case in zip(loose, cases["case"], strict=True)]

    reading = threading.Lock()  # threads that read one ZipFile get each other's bytes (CPython issue 127847)

    def content(file: str) -> bytes:
        if file not in members:
            return Path(file).read_bytes()
        archive, name = members[file]
        try:
            with reading:
                return archive.read(name)
        except (zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{name} cannot be read from the sliced zip in {folder.path}: {error}") from None

    return Source(cases, list(GRADES.values()), content)


def read_aptos(folder: Folder, settings: Retinopathy) -> Source:
    cases = _grades(folder.require("train.csv"), "id_code", "diagnosis")
    cases = cases.assign(subject=cases["case"], file=folder.locate(cases["case"], ".png"))
    return Source(
        cases,
        list(GRADES.values()),
        remarks=["APTOS has no patient ids: each distinct image is a subject."],
        unit="image",
    )


def _grades(path: Path, key: str, grade: str) -> pd.DataFrame:
    table = unique(read_table(path, [key, grade]), key, path)
    return pd.DataFrame({"case": table[key], "label": coded(table, grade, GRADES, path)})
