"""Small data sets of a user's own. An image's grey level shows which file a row got."""

import io
import zipfile

import numpy as np
import pandas as pd
from PIL import Image

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.folder import Folder
from fairtrial.cohorts.prepare import prepare
from fairtrial.cohorts.settings import CohortSettings
from fairtrial.config.settings import parse

ROWS = range(40)


def png(level):
    Image.new("L", (8, 8), level).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def images(pattern="{}.png", rows=ROWS, offset=0):
    return {pattern.format(n): png(n + offset) for n in rows}


def write_table(folder, **columns):
    usual = {"image": [f"{n}.png" for n in ROWS], "label": [n // 4 % 2 for n in ROWS]}
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(usual | columns).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def cohort_of(raw, **settings):
    """In the order of the grey levels, which are the column `level`."""
    settings = {"reader": "manifest", "dataset": "raw", "image_size": 8, **settings}
    prepare(parse(CohortSettings, settings, "test"), Folder(raw), raw.parent / "out")
    cohort = Cohort.read(raw.parent / "out")
    cases = cohort.cases.assign(level=np.array(cohort.images[:, 0, 0, 0])).sort_values(["level", "case"])
    return Cohort(np.array(cohort.images[cases.index]), cases.reset_index(drop=True), cohort.card)


def shown(cohort):
    return " ".join(cohort.card["remarks"])


def local(cohort):
    return " ".join(cohort.card["local_remarks"])
