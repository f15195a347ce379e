"""Store a small project as a release makes it: `python record.py FOLDER`, with that release installed.

FOLDER holds the params, the sites' recipes and any local weights. It gains one file of each stored format.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from fairtrial.cohorts.cohort import Cohort

MANIFEST = "data/raw/spots/manifest.csv"
RESULTS = ("claims.csv", "comparisons.csv", "estimates.csv", "metrics.json", "caveats.json", "remarks.json")
KEPT = (
    "data/[!sw]*/**/*",
    "data/store/reports.sqlite",
    "methods/*.py",
    "site*",
    *(f"results/*/*/{one}" for one in RESULTS),
)


def write_images(project):
    """The phantoms as a user's own files."""
    cohort, folder = Cohort.read(project / "data/cohorts/lesions"), project / "data/raw/spots"
    folder.mkdir(parents=True)
    for image, case in zip(cohort.images, cohort.cases.case, strict=True):
        Image.fromarray(np.array(image)).save(folder / f"{case}.png")
    cases = cohort.cases.assign(image=cohort.cases.case + ".png", text=cohort.cases.note, age=range(45, 75))
    cases["label"] = np.array(cohort.classes)[cases.label]
    cases[["image", "label", "text", "age"]].to_csv(folder / "manifest.csv", index=False, lineterminator="\n")


def record(folder, project):
    def call(*command):
        subprocess.run(command, cwd=project, check=True)

    call("fairtrial", "init", ".")
    shutil.copytree(folder, project, dirs_exist_ok=True)
    (project / "data/raw/spots").mkdir(parents=True)
    call("dvc", "repro", "generate")
    (project / "data/raw/spots").rmdir()
    write_images(project)
    call("dvc", "repro")
    for recipe in folder.glob("recipe*.yaml"):
        site = recipe.stem.replace("recipe", "site")
        call("fairtrial", "site", MANIFEST, "--recipe", recipe.name, "--out", f"{site}.safetensors")
        call("fairtrial", "predict", f"{site}.safetensors", MANIFEST, "--out", f"{site}.csv")
    for file in (file for pattern in KEPT for file in project.glob(pattern)):
        if file.is_file() and file.suffix != ".png":
            (folder / file.relative_to(project)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(project))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]).resolve(), Path(scratch))
