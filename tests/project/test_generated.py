"""`dvc.yaml` and the other generated files, and the package's structure, without running anything."""

import ast
import re
from collections import Counter

import nbformat
import pytest
from helpers import ROOT

from fairtrial.config import params
from fairtrial.pipeline.generator import generated_files
from fairtrial.storage.digests import PACKAGE, files_imported_by, imported_files
from fairtrial.studies.registry import STUDIES

STAGES = {name: stage.get("do", stage) for name, stage in params.load(ROOT / "dvc.yaml")["stages"].items()}
SOURCES = sorted(PACKAGE.rglob("*.py"))


def relative(files):
    return {file.relative_to(PACKAGE).as_posix() for file in files}


def covered(stage, file):
    return any(f"src/fairtrial/{file}/".startswith(f"{dep}/") for dep in STAGES[stage]["deps"])


def test_the_generated_files_are_up_to_date():
    files = generated_files(ROOT)
    assert [path for path, text in files.items() if (ROOT / path).read_text() != text] == [], "run `make pipeline`"
    assert {*ROOT.glob("stages/train_*"), *ROOT.glob("notebooks/*.ipynb")} <= {ROOT / path for path in files}


def test_no_shell_stays_between_dvc_and_a_stage():
    assert [stage for stage in STAGES if not STAGES[stage]["cmd"].startswith("exec sh stages/run.sh ")] == []


@pytest.mark.parametrize("stage", [stage for stage in STAGES if stage != "workspace"])
def test_deps_cover_imports(stage):
    script = f"stages/{STAGES[stage]['cmd'].split()[3]}.py"
    source = (ROOT / script).read_text()
    for notebook in (dep for dep in STAGES[stage]["deps"] if dep.endswith(".ipynb")):
        source += "\n".join(cell.source for cell in nbformat.read(ROOT / notebook, 4).cells if cell.cell_type == "code")
    assert script in STAGES[stage]["deps"]
    assert [file for file in sorted(relative(files_imported_by(source))) if not covered(stage, file)] == []


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        *((f"studies/{study}/study.py", {f"train_{study}"}) for study in STUDIES),
        ("training/loop.py", {f"train_{study}" for study in STUDIES}),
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
        "federation/recipe.py",
        "federation/sites.py",
        "federation/sums.py",
    }


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_imports_neither_the_registry_nor_another_study(study):
    used = relative(imported_files(PACKAGE / "studies" / study / "study.py"))
    assert {name.split("/")[1] for name in used if name.startswith("studies/")} == {"__init__.py", study}


def test_no_two_classes_share_a_name():
    trees = [ast.parse(file.read_bytes()) for file in SOURCES]
    counts = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
