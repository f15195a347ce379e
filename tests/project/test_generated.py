"""`dvc.yaml` and the other generated files, and the package's structure, without running anything."""

import ast
import json
import re
from collections import Counter

import pytest
from helpers import ROOT

from fairtrial.config import params
from fairtrial.pipeline.generator import generated_files
from fairtrial.storage.code import PACKAGE, imported_names, package_files
from fairtrial.studies.registry import STUDIES

STAGES = {name: stage.get("do", stage) for name, stage in params.load(ROOT / "dvc.yaml")["stages"].items()}
SOURCES = sorted(PACKAGE.rglob("*.py"))


def relative(files):
    return {file.relative_to(PACKAGE).as_posix() for file in files}


def covered(stage, file):
    return any(f"src/fairtrial/{file}/".startswith(f"{dep}/") for dep in STAGES[stage]["deps"])


def test_the_generated_files_are_up_to_date():
    files = generated_files()
    assert [path for path, text in files.items() if (ROOT / path).read_text() != text] == [], "run `make pipeline`"
    assert set(ROOT.glob("notebooks/*.ipynb")) <= {ROOT / path for path in files}


def test_no_shell_stays_between_dvc_and_a_stage():
    assert [stage for stage in STAGES if not STAGES[stage]["cmd"].startswith("exec sh stages/run.sh ")] == []


def imported_by(source, tmp_path):
    """The package's files that this code imports, directly or not. A package's docstring shapes nothing."""
    (start := tmp_path / "start.py").write_text(source)
    found, pending = set(), [start]
    while pending:
        new = {file for name in imported_names(pending.pop()) for file in package_files(name)} - found
        found |= new
        pending += new
    return {file for file in found if file.name != "__init__.py"}


# `workspace` only makes links, and `resolve` depends on the whole package.
@pytest.mark.parametrize("stage", sorted(STAGES.keys() - {"workspace", "resolve"}))
def test_deps_cover_imports(stage, tmp_path):
    script, *arguments = STAGES[stage]["cmd"].split()[3:]
    source = (ROOT / f"stages/{script}.py").read_text()
    for notebook in (dep for dep in STAGES[stage]["deps"] if dep.endswith(".ipynb")):
        cells = json.loads((ROOT / notebook).read_text())["cells"]
        source += "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    if script == "train":
        source += f"import fairtrial.studies.{arguments[0]}.study"
    assert f"stages/{script}.py" in STAGES[stage]["deps"]
    used = relative(imported_by(source, tmp_path)) - {"studies/registry.py"}  # it only names the study's settings
    assert [file for file in sorted(used) if not covered(stage, file)] == []


def test_the_pipeline_fits_a_few_screens():
    assert len((ROOT / "dvc.yaml").read_text().splitlines()) < 240


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        *((f"studies/{study}/study.py", {f"train_{study}"}) for study in STUDIES),
        ("trials/folds.py", {f"train_{study}" for study in STUDIES}),
        ("reporting/style.css", {"summary", *(f"report_{study}" for study in STUDIES)}),
        ("studies/registry.py", set()),
    ],
)
def test_an_edit_reaches_only_its_stages(file, stages):
    assert {stage for stage in STAGES if covered(stage, file)} == {"resolve", *stages}


def test_only_the_registry_and_the_sites_name_a_papers_study():
    files = [file for file in PACKAGE.rglob("*.*") if file.suffix in (".py", ".toml", ".md", ".css")]
    outside = [file for file in files if file.parent.name not in STUDIES]
    naming = [file for file in outside if re.search("(?i)fair-?moe|skew-?prune|fedmme", file.read_text())]
    assert relative(naming) == {
        "studies/registry.py",
        "federation/encoders.py",
        "federation/recipe.py",
        "federation/sites.py",
        "federation/sums.py",
    }


def test_no_two_classes_share_a_name():
    trees = [ast.parse(file.read_bytes()) for file in SOURCES]
    counts = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
