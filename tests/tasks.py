"""Small cohorts of findings and of grades, with given features in place of images."""

import numpy as np
import pandas as pd

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import Manifest
from fairtrial.config.settings import parse

FINDINGS = ["Edema", "Mass", "Pleural Effusion"]
COUNT = 400


def patients(seed=0, count=COUNT):
    """Two cases for each patient, with a column for each finding and a grade. The vectors tell both."""
    rng, rows = np.random.default_rng(seed), np.arange(count)
    marks, grades = (rng.random((count, 3)) < [0.4, 0.1, 0.25]).astype(int), rng.integers(4, size=count)
    vectors = rng.normal(size=(count, 8)).astype(np.float32)
    vectors[:, :4] += 2 * np.column_stack([marks, grades])
    ids = {"image": [f"s{seed}-{row:03}" for row in rows], "subject": [f"p{seed}-{row // 2}" for row in rows]}
    table = pd.DataFrame(ids | {"sex": np.where(rows // 2 % 3, "F", "M"), "grade": grades})
    return table.join(pd.DataFrame(marks, columns=FINDINGS)), vectors


def as_lists(table):
    return table[FINDINGS].apply(lambda row: "|".join(row.index[row == 1]) or "No Finding", axis=1)


def write_raw(folder, table, vectors):
    """An image may have several rows, so the vectors go by id."""
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "manifest.csv", index=False)
    ids = pd.DataFrame({"image": sorted(set(table["image"]))})
    ids.join(pd.DataFrame(vectors).add_prefix("f")).to_parquet(folder / "a.parquet")
    return folder / "manifest.csv"


def cohort_of(folder, table, vectors, **settings):
    write_raw(folder / "raw", table, vectors)
    values = {"reader": "manifest", "dataset": "own", "features": {"a": "a.parquet"}, "attributes": ["sex"]}
    prepare(parse(Manifest, values | settings, "test"), Folder(folder / "raw"), folder / "cohort")
    return Cohort.read(folder / "cohort")
