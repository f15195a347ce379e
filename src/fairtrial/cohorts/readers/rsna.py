"""The RSNA Pneumonia Detection Challenge. Its tables have a row per box; a case is an image."""

import random

import pandas as pd

from fairtrial.cohorts.cohort import LEAKY_RECIPE
from fairtrial.cohorts.decoding import read_tags
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.settings import Rsna
from fairtrial.cohorts.source import Source
from fairtrial.config.remarks import Remark, Remarks
from fairtrial.tables.groups import SEXES, coded
from fairtrial.tables.ids import unique
from fairtrial.tables.numbers import OLDEST
from fairtrial.tables.reading import read_table

CLASSES = {  # for each label, the class of: normal, not normal without opacity, opacity
    "opacity": ("no opacity", "no opacity", "opacity"),
    "abnormal": ("normal", "abnormal", "abnormal"),
}
FINDINGS = ("normal", "no lung opacity / not normal", "lung opacity")


def read(folder: Folder, settings: Rsna) -> Source:
    path, names = folder.require("stage_2_detailed_class_info.csv"), CLASSES[settings.label]
    table = read_table(path, ["patientid", "class"])
    labels = coded(table, "class", dict(zip(FINDINGS, names, strict=True)), path)
    rows = pd.DataFrame({"subject": table["patientid"], "label": labels})
    cases = unique(rows, "subject", path)
    remarks: Remarks = []
    cases = cases.assign(case=cases["subject"])
    if settings.leaky_recipe:
        cases = leaky_split(rows)
        test = cases[cases["split"] == "test"]
        text = (
            f"Leaky recipe: of the table's {len(test):,} test images, {(test['case'] != test['subject']).sum():,} "
            f"are also in training. The majority rate is {test['label'].value_counts(normalize=True).max():.2%}."
        )
        remarks.append(Remark(LEAKY_RECIPE, text))
    cases["file"] = folder.locate(cases["subject"], ".dcm")
    tags = read_tags(cases["file"], ["PatientSex", "PatientAge", "ViewPosition"])
    years = tags["PatientAge"].str.extract(r"^(\d+)Y?$")[0].astype(float)
    cases["sex"], cases["view"] = tags["PatientSex"].map(lambda tag: SEXES.get(tag.lower(), "")), tags["ViewPosition"]
    cases["age"] = years.where(years <= OLDEST)  # a few are over 140
    return Source(cases, [names[0], names[2]], remarks=remarks, keep_split=settings.leaky_recipe, unit="image")


def leaky_split(rows: pd.DataFrame) -> pd.DataFrame:
    """FedISCA's recipe: shuffle the rows, boxes and all, and test on the first tenth."""
    order = list(range(len(rows)))
    random.Random(1).shuffle(order)
    tests = len(rows) // 10
    cases = rows.iloc[order].assign(split=["test"] * tests + ["train"] * (len(rows) - tests)).drop_duplicates()
    twice = (cases["split"] == "test") & cases["subject"].duplicated(keep=False)
    return cases.assign(case=cases["subject"].mask(twice, cases["subject"] + "_again"))
