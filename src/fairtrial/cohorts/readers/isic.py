"""ISIC 2019. The subject is the lesion: the tables have no patient id."""

from pathlib import Path

import pandas as pd

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Isic
from fairtrial.cohorts.source import Source
from fairtrial.config.remarks import Exclusion, Remarks
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import SEXES, coded
from fairtrial.tables.ids import unique
from fairtrial.tables.numbers import numbers
from fairtrial.tables.reading import read_table

CLASSES = ["MEL", "NV", "BCC", "AK", "BKL", "DF", "VASC", "SCC"]


def read(folder: Folder, settings: Isic) -> Source:
    remarks: Remarks = []
    parts = {"train": "Training", "test": "Test"} if settings.official_split else {"train": "Training"}
    cases = pd.concat([_part(folder, name, remarks).assign(split=split) for split, name in parts.items()])
    return Source(cases.reset_index(drop=True), CLASSES, remarks=remarks, unit="lesion")


def one_hot_labels(truth: pd.DataFrame, key: str, classes: list[str], path: Path) -> pd.Series:
    """Each row's class in capitals, from one of the ISIC's tables with a column for each class."""
    hot = pd.DataFrame({name: numbers(truth, name, path) for name in classes})
    wrong = ~hot.isin([0, 1]).all(axis=1) | (hot.sum(axis=1) != 1)
    refuse(wrong, truth[key], path, f"names {key.removesuffix('_id')}s without exactly one class")
    return hot.idxmax(axis=1).str.upper()


def _part(folder: Folder, part: str, remarks: Remarks) -> pd.DataFrame:
    path, names = folder.require(f"ISIC_2019_{part}_GroundTruth.csv"), [name.lower() for name in CLASSES]
    truth = unique(read_table(path, ["image", *names]), "image", path)
    labels = one_hot_labels(truth, "image", [name for name in [*names, "unk"] if name in truth], path)
    if unknown := int((labels == "UNK").sum()):
        text = f"{unknown:,} {part.lower()} rows of class UNK were left out."
        remarks.append(Exclusion.of(unknown, "of no known class", text))

    about = folder.require(f"ISIC_2019_{part}_Metadata.csv")
    # Only the test table lacks lesion ids; to lose them from the other would leak lesions across splits.
    needed = ["image", "age_approx", "sex", *(["lesion_id"] if part == "Training" else [])]
    table = unique(read_table(about, needed), "image", about)
    refuse(~truth["image"].isin(table["image"]), truth["image"], path, f"names images with no row in {about.name}")
    lesion = table.get("lesion_id", pd.Series("", table.index))
    metadata = pd.DataFrame(
        {
            "case": table["image"],
            "subject": lesion.where(lesion != "", table["image"]),
            "sex": coded(table, "sex", SEXES, about),
            "age": numbers(table, "age_approx", about),
            "source": lesion.str.extract(r"^(BCN|HAM|MSK)")[0].fillna(""),
        }
    )
    cases = pd.DataFrame({"case": truth["image"], "label": labels})[labels != "UNK"].merge(metadata, on="case")
    return cases.assign(file=folder.locate(cases["case"], ".jpg"))
