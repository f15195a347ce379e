"""Slurm's jobs, against stand-ins for its commands. `benchmarks/slurm_check.py` runs a real Slurm."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import pytest

from fairtrial.config.errors import UserError
from fairtrial.storage import store
from fairtrial.trials.workers import pool, process, slurm

COMMANDS = {
    "sbatch": "test -e refuse && cat refuse >&2 && exit 1;"
    'echo "$1" >> jobs; cp "$2" script; echo Submitted batch job $(wc -l < jobs)',
    "squeue": 'seq $(wc -l < jobs) | sed "s/$/|$(cat state)/"',
    "scancel": 'echo "$@" >> cancelled',
    "sinfo": "cat nodes",
}
JOB = {
    "cores": 8,
    "memory": "32GB",
    "job-extra-directives": ["--gres=gpu:1"],
    "worker-extra-args": ["--lifetime", "1h"],
}


@pytest.fixture(autouse=True)
def commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in COMMANDS.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    Path("nodes").write_text("localhost\n")
    Path("state").write_text("RUNNING|None")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("FAIRTRIAL_SLURM", "1")
    monkeypatch.setattr(slurm, "POLL", -5)
    slurm.jobqueue()
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in JOB.items()}):
        yield


@pytest.fixture
def jobs(commands):
    with slurm.jobs("tls://127.0.0.1:1", Path("/the keys")) as launcher:
        launcher.limit = 1
        yield pool.Pool(launcher, "job")


def end_a_job(jobs, state, *, connected=True):
    Path("state").write_text("RUNNING|None")
    jobs.tend(1, dict.fromkeys(jobs.workers, True) if connected else {})
    Path("state").write_text(f"{state}|None")
    jobs.tend(1, {})


def test_a_job_keeps_the_users_settings_and_gets_its_cores_and_keys(jobs, monkeypatch):
    jobs.tend(5, {})
    script = Path("script").read_text()
    assert all(part in script for part in ("--gres=gpu:1", "--lifetime 1h", "OMP_NUM_THREADS=1", "KEYS='/the keys'"))
    assert Path("jobs").read_text() == f"--output={store.root()}/logs/job-1.log\n"
    monkeypatch.setenv(process.KEYS, "keys")
    options = " ".join(process.options("tls://127.0.0.1:1", ["--nthreads", "8"]))
    assert options.rsplit("--nthreads ", 1)[1].startswith("1 ") and options.endswith("127.0.0.1:0 --host 127.0.0.1")


def test_walltimes_may_expire_while_work_is_saved_and_not_otherwise(jobs):
    jobs.tend(1, {})
    for epoch in range(10):
        (store.root() / f"epochs/run-{epoch}").mkdir(parents=True)
        end_a_job(jobs, "TIMEOUT")
    assert len(Path("jobs").read_text().splitlines()) == 11
    with pytest.raises(UserError, match=r"3 workers in a row finished no run.*Raise `walltime`"):
        for _ in range(3):
            end_a_job(jobs, "TIMEOUT")


def test_jobs_that_end_without_connecting_show_their_log(jobs):
    jobs.tend(1, {})
    (store.root() / "logs/job-3.log").write_text("python: command not found\n")
    with pytest.raises(UserError, match=r"(?s)ended without connecting.*FAIRTRIAL_HOST.*python: command not found"):
        for _ in range(3):
            end_a_job(jobs, "FAILED", connected=False)


def test_a_job_may_queue_for_ever_but_must_connect_once_it_runs(jobs, monkeypatch):
    monkeypatch.setattr(pool, "CONNECTING", -1)
    Path("state").write_text("PENDING|Resources")
    for _ in range(5):
        jobs.tend(1, {})
    assert jobs.summary() == "PENDING (Resources)"
    Path("state").write_text("RUNNING|None")
    with pytest.raises(UserError, match="without connecting"):
        jobs.tend(1, {})


@pytest.mark.parametrize("reason", ["PartitionTimeLimit", "QOSMaxWallDurationPerJobLimit", "InvalidAccount"])
def test_a_job_that_can_never_start_ends_the_stage(jobs, reason):
    jobs.tend(1, {})
    Path("state").write_text(f"PENDING|{reason}")
    with pytest.raises(UserError, match=f"never start job 1, for the reason {reason}"):
        jobs.tend(1, {})


def test_a_refusal_ends_the_stage_unless_other_jobs_live(jobs, capsys):
    Path("refuse").write_text("QOSMaxSubmitJobPerUserLimit")
    with pytest.raises(UserError, match="Slurm refused a job: QOSMax"):
        jobs.tend(5, {})
    Path("refuse").rename("later")
    jobs.tend(5, {})
    Path("later").rename("refuse")
    jobs.launcher.limit = 4
    jobs.tend(5, {})
    assert "Going on with 1" in capsys.readouterr().out


def test_jobs_with_nothing_to_do_are_cancelled_pending_ones_first(jobs):
    jobs.launcher.limit = 3
    jobs.tend(3, {})
    jobs.tend(2, {"job-1": False, "job-3": True})
    jobs.tend(1, {"job-1": False, "job-3": True})
    assert Path("cancelled").read_text().split() == ["2", "1"]


def test_a_killed_stage_cancels_its_jobs():
    script = """
import os, pathlib
from fairtrial.trials.workers import slurm
with slurm.jobs("tls://127.0.0.1:1", pathlib.Path()) as jobs:
    jobs.start("a", pathlib.Path("log")), jobs.start("b", pathlib.Path("log"))
    os.kill(os.getpid(), 9)
"""
    job = {"DASK_JOBQUEUE__SLURM__CORES": "1", "DASK_JOBQUEUE__SLURM__MEMORY": "1GB"}
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | job).returncode == -signal.SIGKILL
    for _ in range(600):
        if Path("cancelled").exists() and Path("cancelled").read_text():
            break
        time.sleep(0.1)
    assert Path("cancelled").read_text() == "1 2\n"


def test_ctrl_c_stays_an_interruption(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("dask_jobqueue")]:
        monkeypatch.delitem(sys.modules, name)
    before = signal.getsignal(signal.SIGINT)
    slurm.jobqueue()
    assert signal.getsignal(signal.SIGINT) is before


def test_the_scheduler_listens_only_where_the_user_says(monkeypatch):
    assert slurm.scheduler_host() == "127.0.0.1"
    Path("nodes").write_text("gpu01\ngpu02\n")
    with pytest.raises(UserError, match="other nodes, such as gpu01: set FAIRTRIAL_HOST"):
        slurm.scheduler_host()
    monkeypatch.setenv("FAIRTRIAL_HOST", "localhost")
    assert slurm.scheduler_host() == "127.0.0.1"
    monkeypatch.setenv("FAIRTRIAL_HOST", "0.0.0.0")
    with pytest.raises(UserError, match="every interface"):
        slurm.scheduler_host()
