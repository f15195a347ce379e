"""Real DVC, as a program, in a clone that has gained a toy study."""

import json
import shutil
import sys

import pandas as pd
import pytest
from helpers import ROOT
from running import call, commit, held, kill_at, replace_in, write_eyes

from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.trials.keys import code_key

LINE = '    "centroid": Entry("Nearest colour", "Centroid"),\n'
PARAMS = """\
folders:
  eyes: data/raw/eyes
phantoms:
  spots: {subjects: 120, image_size: 16, signal: 6}
cohorts:
  eyes: {reader: manifest, dataset: eyes, image_size: 16}
centroid:
  first:
    cohort: spots
    train:
      seeds: [0, 1]
      settings: {image_size: 16}
      arms:
        red: {channels: [0]}
        blue: {channels: [2]}
    judge:
      resamples: 100
      claims:
        red_tells:
          statement: Red tells more than blue
          comparisons: [{arm: red, control: blue, metric: auc}]
"""
TRAINING = {"event": "open", "path": "data/cohorts/spots/card.json"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    for name in ("src", "stages", "notebooks", "methods", "profiles"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    (clone / ".dvc").mkdir()
    for name in (".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(ROOT / name, clone / name)
    shutil.copytree(ROOT / "tests/centroid", clone / "src/fairtrial/studies/centroid")
    replace_in(clone / "src/fairtrial/studies/registry.py", "STUDIES = {\n", "STUDIES = {\n" + LINE)
    call(clone, sys.executable, "-m", "fairtrial.pipeline.generator", PYTHONPATH="src")
    (clone / "params.yaml").write_text(PARAMS)
    write_eyes(clone / "data/raw/eyes", 20)
    call(clone, "git", "init", "--quiet")
    call(clone, "dvc", "repro")
    commit(clone)
    return clone


@pytest.fixture
def clone(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "clone", symlinks=True)


def scores(clone):
    return pd.read_parquet(clone / "data/runs/centroid/first/predictions.parquet").score.tolist()


def fairtrial(clone, *arguments):
    return call(clone, "fairtrial", *arguments, PYTHONPATH="src")


def test_one_folder_and_one_line_take_a_study_from_params_to_a_report(finished):
    page = (finished / "results/centroid/first/report.html").read_text()
    assert "Nearest colour: first" in page and "Red tells more than blue" in page
    assert list(json.loads((finished / "summary/metrics.json").read_text())["centroid"]["first"]) == ["red_tells"]
    assert "epoch" not in (finished / "results/centroid/first/paper/methods.txt").read_text()
    assert "1 trials, 4 runs" in fairtrial(finished, "check")
    assert "4 runs, of which 4 are stored" in fairtrial(finished, "plan")


def test_the_new_line_changes_no_other_studys_key(finished):
    script = "from fairtrial.studies.skewprune.settings import SkewPrune; from fairtrial.trials.keys import code_key"
    said = call(finished, sys.executable, "-c", f"{script}; print(code_key(SkewPrune))", PYTHONPATH="src")
    assert said.strip() == code_key(SkewPrune)


def test_a_killed_dvc_takes_its_stage_and_the_workers_with_it(clone, tmp_path):
    replace_in(clone / "params.yaml", "[0, 1]", "[2, 3]")
    assert kill_at(clone, "train_centroid", tmp_path, event="os.rename", path="store/runs", FAIRTRIAL_WORKERS="2") == 3


def test_the_docs_show_this_very_study():
    text = (ROOT / "docs/architecture.md").read_text()
    assert LINE.strip() in text
    assert all((ROOT / "tests/centroid" / name).read_text() in text for name in ("settings.py", "study.py"))


def test_code_edited_during_a_stage_gets_its_result_neither_in_dvc_nor_in_the_store(clone, tmp_path):
    before = scores(clone)
    with held(clone, tmp_path, "dvc", "repro", "-f", "-s", "train_centroid", **TRAINING) as process:
        replace_in(clone / "src/fairtrial/studies/centroid/study.py", "/ 10", "/ 100")
    assert process.returncode and "centroid/study.py changed" in process.output
    assert "0 stored, 4 to train" in call(clone, "dvc", "repro", "train_centroid")
    assert scores(clone) != before
