"""A real `dvc repro` of a tiny profile in a scratch folder. The tests share it, and each leaves it up to date."""

import json
import os
import re
import runpy
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import ROOT
from PIL import Image

from fairtrial import params

EYES = 30
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("FAIRTRIAL", "GIT_"))}
ENVIRONMENT |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "FAIRTRIAL_DEVICE": "cpu"}


def call(project, *command, check=True, **environment):
    done = subprocess.run(
        command, cwd=project, env=ENVIRONMENT | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (done.returncode == 0) == check, done.stdout[-4000:]
    return done.stdout


def ran(output):
    return set(re.findall(r"Running stage '(.+)'", output))


def kill_once(project, target, ready):
    """Start `dvc repro`, and kill DVC alone as soon as `ready()`. Its stage must then end by itself."""
    process = subprocess.Popen(["dvc", "repro", target], cwd=project, env=ENVIRONMENT)
    while not ready():
        assert process.poll() is None
        time.sleep(0.02)
    stages = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGKILL)
    process.wait()
    for stage in stages:
        with suppress(psutil.NoSuchProcess):
            while stage.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.02)


def stored_reports(project):
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{project}/data/store/reports.sqlite?mode=ro", uri=True)) as db,
    ):
        return db.execute("SELECT count(*) FROM records").fetchone()[0]
    return 0


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The project, killed once while describing and once while training, and the output of the run that finished it."""
    project = tmp_path_factory.mktemp("project")
    for folder in ("src", "stages", "notebooks"):
        shutil.copytree(ROOT / folder, project / folder)
    (project / ".dvc").mkdir()
    for file in ("dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(ROOT / file, project / file)
    shutil.copy(ROOT / "tests/tiny.yaml", project / "params.yaml")
    (eyes := project / "data/raw/eyes").mkdir(parents=True)
    (eyes / "train.csv").write_text("id_code,diagnosis\n" + "".join(f"eye{n},{n % 2}\n" for n in range(EYES)))
    for n, colour in enumerate(np.random.default_rng(0).integers(256, size=(EYES, 3)).tolist()):
        Image.new("RGB", (40, 32), tuple(colour)).save(eyes / f"eye{n}.png")
    call(project, "git", "init", "--quiet")

    kill_once(project, "describe", lambda: stored_reports(project))
    kill_once(project, "train_skewprune", lambda: len(list(project.glob("data/store/runs/[!.]*"))) >= 3)
    output = call(project, "dvc", "repro")
    call(project, "git", "add", ".")
    call(project, "git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "--quiet", "-m", "tiny")
    return project, output


@pytest.fixture
def project(finished):
    return finished[0]


@contextmanager
def edited(project, file, old, new):
    path = project / file
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    try:
        yield
    finally:
        call(project, "git", "checkout", "--quiet", ".")
        call(project, "dvc", "checkout", "--quiet", "--force")


def test_every_trial_has_verdicts_and_a_report(project):
    verdicts = json.loads((project / "summary/metrics.json").read_text())
    for study, trial in (("fairmoe", "lesions"), ("skewprune", "lesions"), ("fedmme", "eyes")):
        page = (project / "results" / study / trial / "report.html").read_text()
        assert f'class="claim {verdicts[study][trial]["accuracy"]}"' in page
        assert ("Synthetic data" in page) == (trial == "lesions")
        assert not re.search(r"(src|href)=\"https?:|Traceback|Warning:", page)
    assert verdicts["fairmoe"]["lesions"]["accuracy"] != "undefined"
    tracked = call(project, "git", "ls-files", "data", "results", "summary").split()
    assert {Path(file).name for file in tracked} == {"metrics.json"}


def test_a_second_run_does_nothing(project):
    assert not ran(call(project, "dvc", "repro"))


def test_a_killed_run_redoes_only_unfinished_work(finished):
    reports = re.search(r"reports: (\d+) stored, (\d+) to write", finished[1])
    runs = re.search(r"train_skewprune lesions\nruns: (\d+) stored, (\d+) to train", finished[1])
    for counts, total in ((reports, EYES), (runs, 6)):
        assert 0 < int(counts[1]) < total == int(counts[1]) + int(counts[2])


def test_an_uninterrupted_run_gives_the_same_bytes(project, tmp_path):
    files = [
        project / "data/reports/eyes/describe.parquet",
        project / "data/runs/skewprune/lesions/predictions.parquet",
    ]
    before = [file.read_bytes() for file in files]
    with edited(project, "params.yaml", "", ""):
        for stage in (["describe", "eyes"], ["train_skewprune", "lesions"]):
            assert ": 0 stored" in call(project, "sh", "stages/run.sh", *stage, FAIRTRIAL_STORE=str(tmp_path))
        assert [file.read_bytes() for file in files] == before


def test_a_changed_parameter_reruns_one_study_and_shows_in_the_metrics(project):
    with edited(project, "params.yaml", "share: 0.25", "share: 0.5"):
        output = call(project, "dvc", "repro")
        assert ran(output) == {"summary", *(f"{verb}_skewprune@lesions" for verb in ("train", "judge", "report"))}
        assert "runs: 3 stored, 3 to train" in output
        changed = json.loads(call(project, "dvc", "metrics", "diff", "--json"))
        assert set(changed) - {"summary/metrics.json"} == {"results/skewprune/lesions/metrics.json"}


def test_changed_code_retrains_one_study(project):
    with edited(project, "src/fairtrial/studies/fedmme/study.py", "scores.mean(0),", "scores[0],"):
        output = call(project, "dvc", "repro")
        assert ran(output) == {"summary", *(f"{verb}_fedmme@eyes" for verb in ("train", "judge", "report"))}
        assert "runs: 0 stored, 4 to train" in output


def test_a_mistake_stops_the_first_stage_before_it_trains(project):
    with edited(project, "params.yaml", "{kind: reports}", "{kynd: reports}"):
        output = call(project, "dvc", "repro", "--force", "--single-item", "train_fairmoe", check=False)
        assert "unknown key 'kynd'" in output and "runs:" not in output and "Traceback" not in output


def test_an_inactive_environment_is_named(project, tmp_path):
    assert "not active" in call(
        project, shutil.which("sh"), "stages/run.sh", "summary", check=False, PATH=str(tmp_path)
    )


def test_each_stage_needs_only_its_declared_params_and_deps(project, tmp_path, monkeypatch):
    """Run each stage in a folder that holds nothing else, and expect the same bytes."""
    monkeypatch.setenv("FAIRTRIAL_STORE", str(project / "data/store"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "src"))
    for name, stage in params.load(project / "dvc.lock")["stages"].items():
        (folder := tmp_path / name).mkdir()
        monkeypatch.chdir(folder)
        paths = [dep["path"] for dep in stage["deps"]]
        for path in [*paths, *(["data/raw"] if name.startswith("prepare") else [])]:  # its checksums stand for it
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).symlink_to(project / path)
        declared = {}
        for key, value in stage["params"]["params.yaml"].items():
            *parents, last = key.split(".")
            section = declared
            for part in parents:
                section = section.setdefault(part, {})
            section[last] = value
        Path("params.yaml").write_text(json.dumps(_in_order(declared, params.load(project / "params.yaml"))))

        script, *arguments = stage["cmd"].split()[2:]
        runpy.run_path(f"stages/{script}.py")["main"](*arguments)
        for out in (Path(out["path"]) for out in stage["outs"]):
            for file in out.iterdir() if out.is_dir() else [out]:
                assert file.read_bytes() == (project / file).read_bytes(), (name, file)


def _in_order(declared, whole):
    """The lock file sorts its keys."""
    if not isinstance(declared, dict):
        return declared
    return {key: _in_order(declared[key], value) for key, value in whole.items() if key in declared}
