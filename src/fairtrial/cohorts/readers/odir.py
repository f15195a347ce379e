"""ODIR-5K as one disease against other eyes. The note is the eye's diagnostic keywords."""

import pandas as pd

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Odir
from fairtrial.cohorts.source import Source
from fairtrial.config.remarks import Exclusion, Remarks
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import SEXES, coded
from fairtrial.tables.ids import unique
from fairtrial.tables.names import column_name
from fairtrial.tables.numbers import numbers
from fairtrial.tables.reading import read_table

# The class of each of the table's letters. An eye whose letter has none is left out.
CLASSES = {
    "glaucoma": dict.fromkeys("NDCAHMO", "other") | {"G": "glaucoma"},
    "retinopathy": {"N": "normal", "D": "retinopathy"},
}


def read(folder: Folder, settings: Odir) -> Source:
    path = folder.require("full_df.csv")
    left, right = (column_name(f"{eye}-Diagnostic Keywords") for eye in ("Left", "Right"))
    table = read_table(path, ["id", "patient_age", "patient_sex", left, right, "labels", "filename"])
    table = unique(table, "filename", path)
    parts = table["filename"].str.lower().str.extract(r"^(.+_(left|right))\.jpg$")
    refuse(parts[0].isna(), table["filename"], path, "is not like 12_left.jpg")
    letter = table["labels"].str.upper().str.extract(r"^\W*([NDGCAHMO])\W*$")[0]
    refuse(letter.isna(), table["labels"], path, "is not like ['G']")
    refuse(table["id"] == "", table["id"], path, "is empty")
    classes = CLASSES[settings.label]
    cases = pd.DataFrame(
        {
            "case": parts[0],
            "subject": table["id"],
            "label": letter.map(classes),
            "note": table[left].where(parts[1] == "left", table[right]).str.replace("\uff0c", ", "),
            "sex": coded(table, "patient_sex", SEXES, path),
            "age": numbers(table, "patient_age", path),
            "file": folder.locate(parts[0], ".jpg", inside="preprocessed_images"),
        }
    )
    kept = letter.isin(classes)
    text = f"{(~kept).sum():,} eyes with other diseases were left out."
    remarks: Remarks = [] if kept.all() else [Exclusion.of((~kept).sum(), "with other diseases", text)]
    return Source(cases[kept].reset_index(drop=True), list(dict.fromkeys(classes.values())), remarks=remarks)
