"""Real DVC in a clone that has gained a toy study, whose stages are quick."""

import json
import os
import shutil
import signal
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from helpers import ROOT
from running import call, commit, held, kill_at, ran, replace_in, write_eyes

from fairtrial.cohorts.cohort import Cohort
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


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        (
            "120, image_size: 16",
            "120, image_size: 24",
            {"generate@spots", "train_centroid@first", "judge_centroid@first"},
        ),
        ("{image_size: 16}", "{image_size: 8}", {"train_centroid@first", "judge_centroid@first"}),
        ("resamples: 100", "resamples: 200", {"judge_centroid@first"}),
    ],
)
def test_a_change_gives_a_new_result_and_its_undoing_the_old_one(clone, old, new, stages):
    result = clone / "results/centroid/first/estimates.csv"
    before = result.read_text()
    replace_in(clone / "params.yaml", old, new)
    assert ran(call(clone, "dvc", "repro", "judge_centroid")) - {"workspace"} == {"resolve", *stages}
    assert result.read_text() != before
    replace_in(clone / "params.yaml", new, old)
    assert ran(call(clone, "dvc", "repro")) == {"resolve"}
    assert result.read_text() == before


def test_a_stage_refuses_settings_that_the_params_have_left_behind(clone):
    replace_in(clone / "params.yaml", "{image_size: 16}", "{image_size: 8}")
    assert "run `dvc repro` again" in call(clone, "dvc", "repro", "-f", "-s", "train_centroid", check=False)


def test_params_edited_during_a_stage_do_not_get_its_result(clone, tmp_path):
    before = scores(clone)
    with held(clone, tmp_path, "dvc", "repro", "-f", "-s", "train_centroid", **TRAINING):
        replace_in(clone / "params.yaml", "{image_size: 16}", "{image_size: 8}")
    assert scores(clone) == before
    assert "train_centroid@first" in ran(call(clone, "dvc", "repro", "train_centroid"))
    assert scores(clone) != before


def test_code_edited_during_a_stage_gets_its_result_neither_in_dvc_nor_in_the_store(clone, tmp_path):
    before = scores(clone)
    with held(clone, tmp_path, "dvc", "repro", "-f", "-s", "train_centroid", **TRAINING) as process:
        replace_in(clone / "src/fairtrial/studies/centroid/study.py", "/ 10", "/ 100")
    assert process.returncode and "centroid/study.py changed" in process.output
    assert "0 stored, 4 to train" in call(clone, "dvc", "repro", "train_centroid")
    assert scores(clone) != before


@pytest.mark.parametrize(
    ("target", "path", "message"),
    [
        (["-s", "fetch"], "eye9.png", "manifest.csv changed while the stage ran"),
        (["-s", "prepare"], "images.npy", "manifest.csv changed while the stage ran"),
        (["-s", "prepare"], "checksums/eyes.json", "has changed since its checksums were taken"),
    ],
)
def test_a_manifest_edited_during_or_between_stages_fails_them(clone, tmp_path, target, path, message):
    with held(clone, tmp_path, "dvc", "repro", "-f", *target, event="open", path=path) as process:
        replace_in(clone / "data/raw/eyes/manifest.csv", "eye0.png,0", "eye0.png,1")
    assert process.returncode and message in process.output
    call(clone, "dvc", "repro", "prepare")
    assert Cohort.read(clone / "data/cohorts/eyes").cases.label.sum() == 11


@pytest.mark.parametrize(
    ("stage", "point"),
    [
        ("report_centroid", {"event": "open", "path": "report.ipynb"}),
        # As dask_jobqueue does, and as a library that ignores Ctrl-C would.
        ("train_centroid", TRAINING | {"first": "import signal; signal.signal(2, lambda *_: sys.exit())"}),
        ("train_centroid", TRAINING | {"first": "import signal; signal.signal(2, lambda *_: None)"}),
    ],
)
def test_ctrl_c_fails_the_stage_in_a_few_lines(clone, tmp_path, stage, point):
    with held(clone, tmp_path, "dvc", "repro", "-f", "-s", stage, **point) as process:
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode and "interrupted" in process.output and "Traceback" not in process.output
    assert len(process.output.splitlines()) < 8 and "Updating lock file" not in process.output


def test_a_renamed_trial_leaves_no_verdict_and_loses_nothing_until_asked(clone):
    replace_in(clone / "params.yaml", "  first:", "  second:")
    assert "4 stored, 0 to train" in call(clone, "dvc", "repro", "train_centroid")
    commit(clone)
    assert not call(clone, "git", "ls-files", "results", "summary") and not list(clone.glob("results/*/*"))
    kept = [clone / "data/retired/1/results/centroid/first/report.html", clone / "data/runs/centroid/first"]
    fairtrial(clone, "prune", "--days", "0")
    assert "data/runs/centroid/first" in fairtrial(clone, "prune", "--outputs", "--dry-run")
    assert all(path.exists() for path in kept)
    fairtrial(clone, "prune", "--outputs")
    assert not any(path.exists() for path in kept) and (clone / "data/runs/centroid/second").exists()


def test_another_profile_takes_the_old_verdicts_away_at_once(clone):
    assert "data/retired/1" in fairtrial(clone, "use", "small")
    assert not list(clone.glob("results/*/*")) and not (clone / "summary").exists()
    assert (clone / "data/retired/1/summary/index.html").exists() and (clone / "data/runs/centroid/first").exists()


@pytest.fixture
def publisher(tmp_path):
    """The address of a zip of images, and the requests for it."""
    write_eyes(tmp_path / "eyes", 20)
    with zipfile.ZipFile(tmp_path / "eyes.zip", "w") as archive:
        for file in (tmp_path / "eyes").iterdir():
            archive.write(file, file.name)
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.command)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/eyes.zip", requests
        server.shutdown()


def test_experiments_in_copies_share_the_store_and_the_downloads(clone, publisher):
    address, requests = publisher
    replace_in(
        clone / "params.yaml", "cohorts:\n", f"downloads:\n  web: [{{name: eyes.zip, url: '{address}'}}]\ncohorts:\n"
    )
    replace_in(clone / "params.yaml", "cohorts:\n", "cohorts:\n  web: {extends: eyes, dataset: web}\n")
    replace_in(clone / "params.yaml", "  first:", "  second:")
    run = ["dvc", "exp", "run", "--temp", "prepare", "judge_centroid"]
    seeds = "centroid.second.train.seeds"
    output = call(clone, *run, "-n", "first", "-S", f"{seeds}=[0, 1, 2]", no_proxy="127.0.0.1")
    assert "4 stored, 2 to train" in output
    assert call(clone, "git", "ls-tree", "-r", "--name-only", reference(clone, "first"), "results").split() == [
        "results/centroid/second/metrics.json"
    ]
    settings = ["-S", f"{seeds}=[0, 1, 2, 3]", "-S", "+cohorts.web.seed=1"]
    output = call(clone, *run, "-n", "second", *settings, no_proxy="127.0.0.1")
    assert "6 stored, 2 to train" in output and "prepare@web" in ran(output)
    assert requests.count("GET") == 1 and (clone / "data/raw/web/eyes.zip").exists()
    changes = call(clone, "dvc", "params", "diff", "first", "second")
    assert "+" not in changes and "cohorts.web.seed" in changes


def reference(project, name):
    return call(project, "git", "for-each-ref", "--format=%(refname)", f"refs/exps/*/*/{name}").strip()
