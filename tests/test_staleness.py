"""No result outlives the params, data or trial that it came from. Real DVC runs a tiny classifier."""

import json
import os
import shutil
import signal
import threading
import zipfile
from contextlib import chdir
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import pandas as pd
import pytest
from helpers import fairtrial
from running import call, commit, dvc, held, ran, replace_in, write_eyes

from fairtrial.cohorts.cohort import Cohort

PARAMS = """\
folders:
  eyes: data/raw/eyes
phantoms:
  spots: {subjects: 120, image_size: 16, signal: 6}
cohorts:
  eyes: {reader: manifest, dataset: eyes, image_size: 16}
classifier:
  first:
    cohort: spots
    train:
      seeds: [0, 1]
      settings: {image_size: 16, backbone: {model: test_resnet, pretrained: false}, penalty: 1.0}
      arms:
        plain: {}
        balanced: {method: balance_classes}
    judge:
      resamples: 100
      claims:
        helps:
          statement: Balancing helps
          comparisons: [{arm: balanced, control: plain, metric: auc}]
"""
TRAINING = {"event": "open", "path": "data/cohorts/spots/card.json"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    fairtrial("init", project := tmp_path_factory.mktemp("project"))
    (project / "params.yaml").write_text(PARAMS)
    write_eyes(project / "data/raw/eyes", 20)
    dvc(project, "repro")
    commit(project)
    return project


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project", symlinks=True)


def scores(project):
    return pd.read_parquet(project / "data/runs/classifier/first/predictions.parquet").score.tolist()


def command(project, *arguments):
    with chdir(project), patch.dict(os.environ, FAIRTRIAL_STORE="data/store"):
        return fairtrial(*arguments)


@pytest.mark.parametrize(
    ("old", "new", "stages"),
    [
        (
            "120, image_size: 16",
            "120, image_size: 24",
            {"generate@spots", "train_classifier@first", "judge_classifier@first"},
        ),
        ("{image_size: 16,", "{image_size: 8,", {"train_classifier@first", "judge_classifier@first"}),
        ("resamples: 100", "resamples: 200", {"judge_classifier@first"}),
    ],
)
def test_a_change_gives_a_new_result_and_its_undoing_the_old_one(project, old, new, stages):
    result = project / "results/classifier/first/estimates.csv"
    before = result.read_text()
    replace_in(project / "params.yaml", old, new)
    assert ran(dvc(project, "repro", "judge_classifier")) - {"workspace"} == {"resolve", *stages}
    assert result.read_text() != before
    replace_in(project / "params.yaml", new, old)
    assert ran(dvc(project, "repro")) == {"resolve"}
    assert result.read_text() == before


def test_the_protocol_outlasts_dvc_and_git_and_counts_the_looks_of_experiments(project):
    record, claims = project / "protocol.jsonl", "results/classifier/first/comparisons.csv"
    first = record.read_text()
    assert call(project, "git", "ls-files", record.name) and "(fixed beforehand)" in report(project)
    changes = ["-S", "classifier.first.train.seeds=[0]", "-S", "classifier.first.train.settings.image_size=8"]
    dvc(project, "exp", "run", "--temp", "judge_classifier", *changes)
    dvc(project, "repro", "--force", "--single-item", "resolve")
    assert not call(project, "git", "status", "--porcelain")

    replace_in(project / "params.yaml", "seeds: [0, 1]", "seeds: [0, 1, 2]")
    replace_in(project / "params.yaml", "metric: auc}", "metric: auc, margin: 0.1}")
    dvc(project, "repro")
    assert record.read_text().startswith(first) and pd.read_csv(project / claims).level.min() < 0.05
    assert "margin changed after results existed; seeds added afterwards, so it allows for 2 earlier" in report(project)
    standing = json.loads((project / "summary/metrics.json").read_text())["protocol"]["classifier"]["first"]
    assert standing == {"helps": {"standing": "changed", "earlier_looks": 2}}

    longer = record.read_text()
    call(project, "git", "checkout", "dvc.lock")
    dvc(project, "checkout", "--force")
    assert record.read_text() == longer
    record.unlink()
    assert "train_classifier@first" not in ran(dvc(project, "repro"))
    assert "margin changed after results existed" in report(project) and not ran(dvc(project, "repro"))


def report(project):
    return (project / "results/classifier/first/report.html").read_text()


def test_a_stage_refuses_settings_that_the_params_have_left_behind(project):
    replace_in(project / "params.yaml", "{image_size: 16,", "{image_size: 8,")
    assert "run `dvc repro` again" in dvc(project, "repro", "-f", "-s", "train_classifier", check=False)


def test_params_edited_during_a_stage_do_not_get_its_result(project, tmp_path):
    before = scores(project)
    with held(project, tmp_path, "dvc", "repro", "-f", "-s", "train_classifier", **TRAINING):
        replace_in(project / "params.yaml", "{image_size: 16,", "{image_size: 8,")
    assert scores(project) == before
    assert "train_classifier@first" in ran(dvc(project, "repro", "train_classifier"))
    assert scores(project) != before


@pytest.mark.parametrize(
    ("target", "path", "message"),
    [
        (["-s", "fetch"], "eye9.png", "manifest.csv changed while the stage ran"),
        (["-s", "prepare"], "images.npy", "manifest.csv changed while the stage ran"),
        (["-s", "prepare"], "checksums/eyes.json", "has changed since its checksums were taken"),
    ],
)
def test_a_manifest_edited_during_or_between_stages_fails_them(project, tmp_path, target, path, message):
    with held(project, tmp_path, "dvc", "repro", "-f", *target, event="open", path=path) as process:
        replace_in(project / "data/raw/eyes/manifest.csv", "eye0.png,0", "eye0.png,1")
    assert process.returncode and message in process.output
    dvc(project, "repro", "prepare")
    assert Cohort.read(project / "data/cohorts/eyes").cases.label.sum() == 11


@pytest.mark.parametrize(
    ("stage", "point"),
    [
        ("report_classifier", {"event": "open", "path": "report.ipynb"}),
        # As dask_jobqueue does, and as a library that ignores Ctrl-C would.
        ("train_classifier", TRAINING | {"first": "import signal; signal.signal(2, lambda *_: sys.exit())"}),
        ("train_classifier", TRAINING | {"first": "import signal; signal.signal(2, lambda *_: None)"}),
    ],
)
def test_ctrl_c_fails_the_stage_in_a_few_lines(project, tmp_path, stage, point):
    with held(project, tmp_path, "dvc", "repro", "-f", "-s", stage, **point) as process:
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode and "interrupted" in process.output and "Traceback" not in process.output
    assert len(process.output.splitlines()) < 8 and "Updating lock file" not in process.output


def test_a_renamed_trial_leaves_no_verdict_and_loses_nothing_until_asked(project):
    replace_in(project / "params.yaml", "  first:", "  second:")
    assert "4 stored, 0 to train" in dvc(project, "repro", "train_classifier")
    commit(project)
    assert not call(project, "git", "ls-files", "results", "summary") and not list(project.glob("results/*/*"))
    kept = [project / "data/retired/1/results/classifier/first/report.html", project / "data/runs/classifier/first"]
    command(project, "prune", "--days", "0")
    assert "data/runs/classifier/first" in command(project, "prune", "--outputs", "--dry-run")
    assert all(path.exists() for path in kept)
    command(project, "prune", "--outputs")
    assert not any(path.exists() for path in kept) and (project / "data/runs/classifier/second").exists()


def test_another_profile_takes_the_old_verdicts_away_at_once(project):
    assert "data/retired/1" in command(project, "use", "small")
    assert not list(project.glob("results/*/*")) and not (project / "summary").exists()
    assert (project / "data/retired/1/summary/index.html").exists() and (
        project / "data/runs/classifier/first"
    ).exists()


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


def test_experiments_in_copies_share_the_store_and_the_downloads(project, publisher):
    address, requests = publisher
    replace_in(
        project / "params.yaml", "cohorts:\n", f"downloads:\n  web: [{{name: eyes.zip, url: '{address}'}}]\ncohorts:\n"
    )
    replace_in(project / "params.yaml", "cohorts:\n", "cohorts:\n  web: {extends: eyes, dataset: web}\n")
    replace_in(project / "params.yaml", "  first:", "  second:")
    run = ["exp", "run", "--temp", "prepare", "judge_classifier"]
    seeds = "classifier.second.train.seeds"
    output = dvc(project, *run, "-n", "first", "-S", f"{seeds}=[0, 1, 2]", no_proxy="127.0.0.1")
    assert "4 stored, 2 to train" in output
    assert call(project, "git", "ls-tree", "-r", "--name-only", reference(project, "first"), "results").split() == [
        "results/classifier/second/metrics.json"
    ]
    settings = ["-S", f"{seeds}=[0, 1, 2, 3]", "-S", "+cohorts.web.seed=1"]
    output = dvc(project, *run, "-n", "second", *settings, no_proxy="127.0.0.1")
    assert "6 stored, 2 to train" in output and "prepare@web" in ran(output)
    assert requests.count("GET") == 1 and (project / "data/raw/web/eyes.zip").exists()
    changes = dvc(project, "params", "diff", "first", "second")
    assert "+" not in changes and "cohorts.web.seed" in changes


def reference(project, name):
    return call(project, "git", "for-each-ref", "--format=%(refname)", f"refs/exps/*/*/{name}").strip()
