"""What happens around a project's stages: a teammate's pull, an edit to a helper, an upgrade, a folder that is gone."""

import shutil
import sys
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, fairtrial
from running import call, commit, dvc, ran, replace_in, write_eyes

from fairtrial.config.errors import UserError
from fairtrial.pipeline import links
from fairtrial.project import retraining
from fairtrial.storage import code
from fairtrial.trials import keys

PARAMS = """\
folders:
  eyes: data/raw/eyes
cohorts:
  eyes: {reader: manifest, dataset: eyes, image_size: 16}
classifier:
  eyes:
    cohort: eyes
    train:
      seeds: [0]
      folds: 2
      val_share: 0.3
      save_weights: [plain, mine]
      settings:
        backbone: {model: DINO, revision: REVISION}
        train: {epochs: 2}
      arms:
        plain: {}
        mine: {method: "methods.mine:Mine"}
    judge: {resamples: 100}
"""
METHOD = """\
import os

from fairtrial.training.method import Method
from helper import SCALE


class Mine(Method):
    def forward(self, images):
        return super().forward(images) * SCALE * float(os.environ.get("UNSEEN", 1))
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    from fairtrial.models.weights import Weights

    fairtrial("init", project := tmp_path_factory.mktemp("project"))
    weights = Weights(model=str(ROOT / "tests/released/0415a13/weights/dino"))
    (project / "params.yaml").write_text(PARAMS.replace("DINO", weights.model).replace("REVISION", weights.checksum()))
    (project / "methods/mine.py").write_text(METHOD)
    (project / "src/helper.py").write_text("SCALE = 1\n")
    write_eyes(project / "data/raw/eyes", 40)
    dvc(project, "repro")
    commit(project)
    return project


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project", symlinks=True)


def train(project, *flags, **options):
    return dvc(project, "repro", "train_classifier", *flags, **options)


def scores(project):
    predictions = pd.read_parquet(project / "data/runs/classifier/eyes/predictions.parquet")
    return {arm: rows.score.tolist() for arm, rows in predictions.groupby("arm")}


def test_an_edit_to_a_helper_outside_the_methods_trains_only_the_arm_that_imports_it(project):
    before = scores(project)
    replace_in(project / "src/helper.py", "1", "20")
    assert "runs: 3 stored, 3 to train" in train(project)
    assert scores(project)["plain"] == before["plain"] and scores(project)["mine"] != before["mine"]


def test_an_unrelated_file_trains_nothing_and_its_model_predicts_until_its_own_files_change(project, monkeypatch):
    for name in ("other.py", "notes.txt", ".mine.py.swp"):
        (project / "methods" / name).write_text("")
    assert ran(train(project)) == {"resolve"}
    monkeypatch.chdir(project)
    Path("methods/prototypes.py").unlink()
    predict = ["predict", "data/models/classifier/eyes/mine.seed0.safetensors", "data/raw/eyes/manifest.csv", "--force"]
    fairtrial(*predict)
    replace_in(project / "src/helper.py", "1", "1  # a comment")
    assert "train_classifier@eyes" in ran(train(project))
    fairtrial(*predict)
    replace_in(project / "src/helper.py", "1", "20")
    with pytest.raises(UserError, match=r"src/helper\.py has changed"):
        fairtrial(*predict)


def test_one_command_trains_an_arm_again_after_a_change_that_no_key_sees(project, monkeypatch):
    said, before = [], scores(project)
    monkeypatch.setattr(retraining, "_repro", lambda *words: said.append(dvc(project, "repro", *words)))
    monkeypatch.setenv("FAIRTRIAL_STORE", "data/store")
    monkeypatch.setenv("UNSEEN", "20")
    with chdir(project):
        with pytest.raises(UserError, match="did you mean 'mine'"):
            fairtrial("retrain", "classifier/eyes", "mien")
        fairtrial("retrain", "classifier/eyes", "mine")
    assert "runs: 3 stored, 3 to train" in said[-1] and "summary" in ran(said[-1])
    assert scores(project)["plain"] == before["plain"] and scores(project)["mine"] != before["mine"]
    assert not ran(dvc(project, "repro"))


def test_a_teammate_computes_no_feature_and_trains_only_a_new_seed(project, tmp_path):
    dvc(project, "remote", "add", "--default", "team", tmp_path / "remote")
    dvc(project, "push", "--quiet")
    commit(project)
    call(tmp_path, "git", "clone", "--quiet", project, clone := tmp_path / "clone")
    dvc(clone, "pull")
    replace_in(clone / "params.yaml", "seeds: [0]", "seeds: [0, 1]")
    fairtrial("init", clone)
    output = train(clone, "--allow-missing")
    assert "runs: 6 stored, 4 to train" in output and "frozen features" not in output
    for file in project.glob("data/features/*/*/*/*"):
        assert (clone / file.relative_to(project)).read_bytes() == file.read_bytes()


def test_a_stage_whose_runs_are_stored_loads_no_torch(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    replace_in(project / "params.yaml", "train: {epochs: 2}", "threshold: 0.4\n        train: {epochs: 2}")
    assert "6 stored, 0 to train" in call(project, "dvc", "repro", "train_classifier", PYTHONPATH=str(tmp_path))


def test_an_upgraded_library_is_seen_by_dvc_and_trains_again(project, tmp_path, monkeypatch):
    (record := tmp_path / "timm.dist-info").mkdir()
    with monkeypatch.context() as before:
        before.setattr(links, "library_records", lambda: [record])
        dvc(project, "repro", "--force", "--single-item", "workspace")
    assert not ran(train(project))
    record.rmdir()
    installed = code.library_versions()
    monkeypatch.setattr(code, "library_versions", lambda: installed | {"timm": "9.9.0"})
    monkeypatch.setattr(keys, "code_key", keys.code_key.__wrapped__)
    assert "runs: 0 stored, 6 to train" in train(project)


def test_a_stage_refuses_libraries_other_than_those_of_its_settings_and_the_next_run_mends_that(project, monkeypatch):
    installed = code.library_versions()
    monkeypatch.setattr(code, "library_versions", lambda: installed | {"timm": "9.9.0"})
    assert "a library has changed" in train(project, "--force", "--single-item", check=False)
    assert {"resolve", "train_classifier@eyes"} <= ran(train(project))


def test_a_link_to_another_environments_package_is_refused_and_a_lost_one_is_made_again(project, tmp_path):
    other = shutil.copytree(code.PACKAGE, tmp_path / "other")
    links.link(project / "src/fairtrial", other)
    assert "run `fairtrial init .`" in train(project, "--force", "--single-item", check=False)
    shutil.rmtree(other)
    assert ran(dvc(project, "repro")) == {"workspace"}
    assert (project / "src/fairtrial").resolve() == code.PACKAGE


def test_a_folder_that_is_gone_is_named(project, capsys):
    dvc(project, "repro", "--force", "resolve")  # the links of this copy
    (project / "data/raw/eyes").rename(project / "elsewhere")
    dvc(project, "repro", check=False)
    assert "folders.eyes: the folder data/raw/eyes does not exist" in capsys.readouterr().err


@pytest.mark.parametrize("command", [["init", "new"], ["check"]])
def test_windows_is_told_where_stages_run(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairtrial.pipeline.template.sys", type("Windows", (), {"platform": "win32"}))
    with pytest.raises(UserError, match="WSL"):
        fairtrial(*command)
    assert not Path("new").exists()


def test_a_clone_with_windows_line_ends_keeps_the_stages_script_whole(finished, tmp_path):
    call(tmp_path, "git", "clone", "--quiet", "--config", "core.autocrlf=true", finished, "clone")
    assert b"\r" in (tmp_path / "clone/.gitignore").read_bytes()
    assert b"\r" not in (tmp_path / "clone/stages/run.sh").read_bytes() + (tmp_path / "clone/dvc.yaml").read_bytes()


def test_make_names_a_python_that_is_too_old(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 9)")
    said = call(tmp_path, "make", "install", f"PYTHON={sys.executable}", check=False, PYTHONPATH=str(tmp_path))
    assert "needs Python 3.11" in said and not (tmp_path / ".venv").exists()
