"""Each estimator of skin tone against Fitzpatrick17k's rated types, and against HAM10000's published angles."""

import argparse
from pathlib import Path

import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.images import tone
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.readers.fitzpatrick import TYPES
from fairtrial.cohorts.settings import Fitzpatrick, Isic, ReaderSettings
from fairtrial.evaluation.statistics.auc import ordered_pairs
from fairtrial.storage import store

SAMPLE = {"dataset": "any", "image_size": 32, "missing_images": "skip", "tone": {"estimators": list(tone.ESTIMATORS)}}
SAMPLE["max_subjects"] = {"train": 600, "val": 200, "test": 200}


def estimates(settings: ReaderSettings, folder: Path) -> pd.DataFrame:
    with store.temporary() as scratch:
        prepare(settings, Folder(folder), scratch / "cohort")
        cohort = Cohort.read(scratch / "cohort")
    return cohort.cases


def against_types(cases: pd.DataFrame) -> None:
    rated = cases.assign(rated=cases["skin_type"].map({name: int(number) for number, name in TYPES.items() if name}))
    for name in tone.ESTIMATORS:
        both = rated.dropna(subset=[f"ita_{name}", "rated"])
        angles, light = both[f"ita_{name}"], (both["rated"] <= 3).to_numpy()
        area = ordered_pairs(angles.to_numpy(), light) / (light.sum() * (~light).sum())
        correlation = -angles.corr(both["rated"], "spearman")
        print(f"{name}, {len(both)} photographs: rank correlation {correlation:.2f}; AUC for I-III {area:.2f}")


def against_angles(cases: pd.DataFrame, published: pd.Series) -> None:
    cases = cases.assign(published=cases["case"].map(published))
    for name in tone.ESTIMATORS:
        ours, theirs = (column for _, column in cases[[f"ita_{name}", "published"]].dropna().items())
        print(
            f"{name}, {len(ours)} images: rank correlation {ours.corr(theirs, 'spearman'):.2f}; mean {ours.mean():.0f} "
            f"(SD {ours.std():.0f}) against {theirs.mean():.0f} (SD {theirs.std():.1f})"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fitzpatrick", type=Path)
    parser.add_argument("isic", type=Path)
    parser.add_argument("published", type=Path, help="Kalb et al.'s metadata.csv, with the ITA of HAM10000")
    options = parser.parse_args()
    against_types(estimates(Fitzpatrick(reader="fitzpatrick17k", **SAMPLE), options.fitzpatrick))
    angles = pd.read_csv(options.published, index_col="image")["estimated_ita"].rename(lambda name: Path(name).stem)
    against_angles(estimates(Isic(reader="isic2019", **SAMPLE), options.isic), angles)
