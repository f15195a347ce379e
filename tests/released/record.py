"""Record what a release promises: `python record.py interface`, or `python record.py outputs FOLDER`.

Run it with the release's `src` on PYTHONPATH. It rewrites interface.json, or fills FOLDER with one small project.
"""

import ast
import inspect
import json
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import typer
from PIL import Image
from pydantic import BaseModel

import fairtrial

HERE, PACKAGE = Path(__file__).parent, Path(fairtrial.__file__).parent
RECIPE = {"classes": ["benign", "malignant"], "size": 16}
RECIPE["settings"] = {"backbone": {"name": "resnet10t", "width": 0.016}, "train": {"epochs": 1, "batch": 8}}


def arguments(function):
    """Each as `name`, with `=` if it is optional, and after `*` if it must be named."""
    marks = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "...", "VAR_KEYWORD": "**"}
    found = []
    for one in inspect.signature(function).parameters.values():
        found.append(marks.get(one.kind.name, "") + one.name + ("" if one.default is one.empty else "="))
    return " ".join(found)


def members(kind):
    """The constructor and the public members that this package gives a class."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fairtrial")]
    names = {name for base in ours for name in vars(base) if not name.startswith(("_", "model_"))}
    found = {}
    if issubclass(kind, BaseModel) or any({"__init__", "__new__"} & set(vars(base)) for base in ours):
        found[""] = arguments(kind)
    for name in sorted(names):
        member = getattr(kind, name)
        found[name] = arguments(member) if inspect.isfunction(member) or inspect.ismethod(member) else None
    return found


def defined_names(file):
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield from (one.id for one in ast.walk(target) if isinstance(one, ast.Name))


def public_names():
    """`module:name[.member]` -> its arguments, or None if it is not called."""
    found = {}
    for file in sorted(PACKAGE.rglob("[!_]*.py")):
        module = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
        for name in (name for name in defined_names(file) if not name.startswith("_")):
            value, place = getattr(import_module(module), name), f"{module}:{name}"
            found[place] = arguments(value) if inspect.isfunction(inspect.unwrap(value)) else None
            if inspect.isclass(value) and value.__module__ == module:
                found |= {f"{place}.{member}".rstrip("."): text for member, text in members(value).items()}
    return found


def commands():
    """Each command's arguments and flags."""
    from fairtrial.cli.main import app

    return {
        name: [flag for one in command.params for flag in (*one.opts, *one.secondary_opts)]
        for name, command in typer.main.get_command(app).commands.items()
    }


def write_images(project):
    """The phantoms as a user's own files."""
    from fairtrial.cohorts.cohort import Cohort

    cohort, folder = Cohort.read(project / "data/cohorts/lesions"), project / "data/raw/spots"
    folder.mkdir(parents=True)
    for image, case in zip(cohort.images, cohort.cases.case, strict=True):
        Image.fromarray(np.array(image)).save(folder / f"{case}.png")
    cases = cohort.cases.assign(image=cohort.cases.case + ".png", text=cohort.cases.note, age=range(45, 75))
    cases["label"] = np.array(cohort.classes)[cases.label]
    cases[["image", "label", "text", "age"]].to_csv(folder / "manifest.csv", index=False, lineterminator="\n")


def outputs(out):
    with tempfile.TemporaryDirectory() as scratch:
        project, manifest = Path(scratch), "data/raw/spots/manifest.csv"

        def call(*command):
            subprocess.run(command, cwd=project, check=True)

        call("fairtrial", "init", ".")
        shutil.copy(HERE / "params.yaml", project)
        (project / "data/raw/spots").mkdir(parents=True)
        call("dvc", "repro", "generate")
        (project / "data/raw/spots").rmdir()
        write_images(project)
        call("dvc", "repro")
        (project / "recipe.yaml").write_text(json.dumps(RECIPE) + "\n")
        call("fairtrial", "site", manifest, "--recipe", "recipe.yaml", "--out", "site.safetensors")
        call("fairtrial", "predict", "site.safetensors", manifest, "--out", "site.csv")
        files = [*project.glob("data/[!s]*/**/*"), *project.glob("site.*"), project / "recipe.yaml"]
        for name in ("claims.csv", "comparisons.csv", "estimates.csv", "metrics.json", "caveats.json"):
            files += project.glob(f"results/*/*/{name}")
        for file in files:
            if file.is_file() and file.suffix != ".png":
                (out / file.relative_to(project)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, out / file.relative_to(project))


if __name__ == "__main__":
    if sys.argv[1] == "outputs":
        outputs(Path(sys.argv[2]).resolve())
    else:
        interface = {"commands": commands(), "names": public_names()}
        (HERE / "interface.json").write_text(json.dumps(interface, indent=0) + "\n")
