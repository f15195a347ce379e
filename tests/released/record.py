"""Store a small project as a release makes it: `python record.py FOLDER`, with that release installed.

FOLDER holds the params, the sites' recipes and any local weights. It gains one file of each stored format,
and manual.json is written anew.
"""

import inspect
import json
import shutil
import subprocess
import sys
import tempfile
from functools import reduce
from importlib import import_module
from pathlib import Path

import numpy as np
import typer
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


# The Python names that the manual and the examples in methods/ show.
NAMES = {
    "evaluation.audit": ["audit"],
    "evaluation.results": ["Evaluation.read", "Evaluation.write"],
    "reporting.audit": ["audit_page"],
    "studies.registry": ["Entry"],
    "training.job": ["Job.rng", "Job.size"],
    "training.loop": ["Task", "Task.terms"],
    "training.method": ["Batch", "TaskInfo", "Method", "Method.forward", "Method.losses", "Method.parameter_groups"],
    "training.pixels": ["to_device"],
    "training.result": ["Result"],
    "training.settings": ["Arm.check", "Arm.describe", "Arm.trains"],
    "training.study": ["Study"],
}


def manual():
    """Each command's flags, and the arguments of each name."""
    from fairtrial.cli.main import app

    found = {}
    for name, command in typer.main.get_command(app).commands.items():
        found[f"fairtrial {name}"] = [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
    for module, names in NAMES.items():
        for name in names:
            value = reduce(getattr, name.split("."), import_module(f"fairtrial.{module}"))
            found[f"{module}.{name}"] = list(inspect.signature(value).parameters) if callable(value) else []
    return found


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
    listed = {name: " ".join(words) for name, words in manual().items()}
    Path(__file__).with_name("manual.json").write_text(json.dumps(listed, indent=1) + "\n")
