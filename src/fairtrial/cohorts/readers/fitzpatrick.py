"""Fitzpatrick17k: clinical photographs, with skin types that its authors had rated."""

import pandas as pd

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Fitzpatrick
from fairtrial.cohorts.source import Source
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import coded
from fairtrial.tables.ids import unique
from fairtrial.tables.reading import read_table

TYPES = {"1": "I", "2": "II", "3": "III", "4": "IV", "5": "V", "6": "VI", "-1": "", "": ""}
CLASSES = ("non-neoplastic", "benign", "malignant")


def read(folder: Folder, settings: Fitzpatrick) -> Source:
    path = folder.require("fitzpatrick17k.csv")
    table = unique(read_table(path, ["md5hash", "fitzpatrick_scale", "three_partition_label"]), "md5hash", path)
    # A spreadsheet turns a hash such as 1234e5... into a number.
    refuse(~table["md5hash"].str.fullmatch("[0-9a-fA-F]{32}"), table["md5hash"], path, "is no MD5 hash")
    types = coded(table, "fitzpatrick_scale", TYPES, path)
    cases = pd.DataFrame(
        {
            "case": table["md5hash"].str.lower(),
            "subject": table["md5hash"].str.lower(),
            "label": coded(table, "three_partition_label", {name: name for name in CLASSES}, path),
            "skin_type": types,
            "skin": types.map(
                {"": ""} | dict.fromkeys(["I", "II", "III"], "I-III") | dict.fromkeys(["IV", "V", "VI"], "IV-VI")
            ),
            "file": folder.locate(table["md5hash"], ".jpg", ".jpeg", ".png"),
        }
    )
    remark = "There are no patient ids, so other views of a patient may be in different splits."
    return Source(cases, list(CLASSES), remarks=[remark], unit="image")
