"""MILK10k: a dermoscopic and a clinical image of each lesion, with a rated skin tone. There is no patient id."""

import pandas as pd

from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.readers.isic import one_hot_labels
from fairtrial.cohorts.settings import Milk
from fairtrial.cohorts.source import Source
from fairtrial.tables.errors import refuse
from fairtrial.tables.groups import SEXES, coded
from fairtrial.tables.ids import unique
from fairtrial.tables.numbers import numbers
from fairtrial.tables.reading import read_table

CLASSES = ["AKIEC", "BCC", "BEN_OTH", "BKL", "DF", "INF", "MAL_OTH", "MEL", "NV", "SCCKA", "VASC"]
IMAGE_TYPES = {"dermoscopic": "dermoscopic", "clinical: close-up": "clinical"}
# Unlike Fitzpatrick's types, these tones run from the darkest to the lightest.
SKIN = {"0": "darker", "1": "darker", "2": "darker", "3": "lighter", "4": "lighter", "5": "lighter", "": ""}


def read(folder: Folder, settings: Milk) -> Source:
    truth_path, names = folder.require("MILK10k_Training_GroundTruth.csv"), [name.lower() for name in CLASSES]
    truth = unique(read_table(truth_path, ["lesion_id", *names]), "lesion_id", truth_path)
    diagnoses = dict(zip(truth["lesion_id"], one_hot_labels(truth, "lesion_id", names, truth_path), strict=True))

    path = folder.require("MILK10k_Training_Metadata.csv")
    needed = ["isic_id", "lesion_id", "image_type", "skin_tone_class", "sex", "age_approx"]
    table = unique(read_table(path, needed), "isic_id", path)
    lesions = table["lesion_id"]
    refuse(~lesions.isin(diagnoses), lesions, path, f"names lesions with no row in {truth_path.name}")
    tones = coded(table, "skin_tone_class", {tone: tone for tone in SKIN}, path)
    cases = pd.DataFrame(
        {
            "case": table["isic_id"],
            "subject": lesions,
            "label": lesions.map(diagnoses),
            "diagnosis": lesions.map(diagnoses),
            "skin": tones.map(SKIN),
            "skin_tone": tones,
            "sex": coded(table, "sex", SEXES, path),
            "age": numbers(table, "age_approx", path),
        }
    )
    cases = cases[coded(table, "image_type", IMAGE_TYPES, path) == settings.image_type].reset_index(drop=True)
    return Source(cases.assign(file=folder.locate(cases["case"], ".jpg")), CLASSES, unit="lesion")
