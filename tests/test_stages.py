"""What can be checked of `dvc.yaml` and the profiles without running them."""

import pytest
from helpers import ROOT
from typer.testing import CliRunner

from fairtrial import layout, params
from fairtrial.cli.main import app
from fairtrial.errors import UserError
from fairtrial.fingerprints import PACKAGE, imported_files
from fairtrial.project.validation import read_project
from fairtrial.studies import registry

STAGES = {name: stage.get("do", stage) for name, stage in params.load(ROOT / "dvc.yaml")["stages"].items()}


def relative(files):
    return {f"src/fairtrial/{file.relative_to(PACKAGE).as_posix()}" for file in files}


def covered(stage, file):
    return any(f"{file}/".startswith(f"{dep}/") for dep in STAGES[stage]["deps"])


def test_no_shell_stays_between_dvc_and_a_stage():
    assert [stage for stage in STAGES if not STAGES[stage]["cmd"].startswith("exec sh stages/run.sh ")] == []


@pytest.mark.parametrize("stage", STAGES)
def test_deps_cover_imports(stage, tmp_path):
    import nbformat

    script = f"stages/{STAGES[stage]['cmd'].split()[3]}.py"
    source = (ROOT / script).read_text()
    for notebook in (dep for dep in STAGES[stage]["deps"] if dep.endswith(".ipynb")):
        source += "\n".join(cell.source for cell in nbformat.read(ROOT / notebook, 4).cells if cell.cell_type == "code")
    (tmp_path / "whole.py").write_text(source)
    needed = {"stages/run.sh", script, *relative(imported_files(tmp_path / "whole.py"))}
    assert [file for file in sorted(needed) if not covered(stage, file)] == []
    assert all((ROOT / dep).exists() for dep in STAGES[stage]["deps"] if dep.startswith("src"))


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        *((f"studies/{study}/study.py", {f"train_{study}"}) for study in registry.STUDIES),
        ("training/loop.py", {f"train_{study}" for study in registry.STUDIES}),
        ("reporting/logs.py", {"summary", *(f"report_{study}" for study in registry.STUDIES)}),
    ],
)
def test_an_edit_reaches_only_its_stages(file, stages):
    assert {stage for stage in STAGES if covered(stage, f"src/fairtrial/{file}")} == stages


def test_only_its_own_package_and_the_cli_import_a_study():
    for file in PACKAGE.rglob("*.py"):
        parts = file.relative_to(PACKAGE).parts
        studies = {other.parent.name for other in imported_files(file) if other.parent.parent.name == "studies"}
        assert parts[0] == "cli" or studies <= {parts[1] if parts[0] == "studies" else None}, file


def test_packages_hide_no_code_from_the_deps():
    import ast

    assert all(len(ast.parse(file.read_text()).body) == 1 for file in PACKAGE.rglob("__init__.py"))


@pytest.mark.parametrize(
    "path", [*sorted((ROOT / "profiles").iterdir()), ROOT / "tests/tiny.yaml"], ids=lambda path: path.stem
)
def test_profiles_are_valid(path):
    project = read_project(params.load(path))
    assert project.problems == [] and project.sections.profile == path.stem
    assert {study for study, _ in project.trials} == set(registry.STUDIES)


def test_the_committed_params_are_the_demo():
    assert (ROOT / "params.yaml").read_text() == (ROOT / "profiles/demo.yaml").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs: 5", "epoch: 5", "unknown key 'epoch' (did you mean 'epochs'?)"),
        ("epochs: 5", "epochs: five", "train.epochs: Input should be a valid integer"),
        ("epochs: 5", "epochs: true", "'epochs' does not take true"),
        ("control: ensemble", "control: ensamble", "unknown arm 'ensamble' (did you mean 'ensemble'?)"),
        ("keep: [fedmme]", "keep: [fedmm]", "unknown arm 'fedmm'"),
        ("cohort: clinics", "cohort: clinic", "unknown cohort 'clinic'"),
        ("attribute: tone\n", "attribute: skin\n", "unknown attribute 'skin'"),
        ("metric: auc", "metric: auroc", "unknown metric 'auroc'"),
        ("kind: reports", "kind: reports, reporter: other", "unknown reporter 'other'"),
        ("seeds: [0, 1,", "seeds: [1, 1,", "a seed is listed twice"),
        ("folders: {}", "folders: {odir5k: no/such}", "folders.odir5k: the folder no/such does not exist"),
        ("cohorts: {}", "cohorts: {}\ncohorts: {}", "duplicate key"),
        ("\nskewprune:", "\nskewprunes:", "did you mean 'skewprune'"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, old, new, message):
    monkeypatch.chdir(tmp_path)
    layout.PARAMS.write_text((ROOT / "profiles/demo.yaml").read_text().replace(old, new, 1))
    error = CliRunner().invoke(app, ["check"]).exception
    assert isinstance(error, UserError) and message in str(error)


def test_use_points_at_data_and_keeps_edited_params(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layout.PROFILES.symlink_to(ROOT / "profiles")
    (tmp_path / "my data/odir5k").mkdir(parents=True)
    layout.PARAMS.write_text("mine")
    assert "has no folder rsna" in CliRunner().invoke(app, ["use", "small", "--data", "my data"]).output
    expected = params.load(ROOT / "profiles/small.yaml")
    expected["folders"]["odir5k"] = "my data/odir5k"
    del expected["downloads"]["odir5k"]
    assert params.load() == expected
    assert (tmp_path / "params.yaml.1.bak").read_text() == "mine"
    assert "did you mean 'small'" in str(CliRunner().invoke(app, ["use", "smal"]).exception)
