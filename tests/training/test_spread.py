"""Real Dask schedulers and worker processes on 127.0.0.1."""

import os
import signal
import threading
import time
from pathlib import Path

import dask
import pandas as pd
import pytest
import torch
from distributed import LocalCluster
from helpers import run_trial
from toys import ARMS, toy_study

from fairtrial import store
from fairtrial.errors import UserError
from fairtrial.training import spread
from fairtrial.training.settings import Train

# Notes each call, and hangs on the first if asked to.
SPY = """
import os, pathlib, time
def train(task, fit):
    with open("calls", "a") as calls:
        print(os.getpid(), file=calls)
    try:
        os.rename("hang", f"hanging-{os.getpid()}")
        time.sleep(600)
    except FileNotFoundError:
        fit(task)
"""
SETTINGS = ARMS["fedmme"] | {"own": {"function": "methods.spy:train"}}
SHARING = {"ensemble": {}, "soft": {"vote": "soft"}, "fedavg": {"method": "fedavg"}}
TRAIN = Train(seeds=[0, 1], settings=SETTINGS, arms=SHARING)


@pytest.fixture
def project(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("methods").mkdir()
    Path("methods/spy.py").write_text(SPY)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield toy_study("fedmme", cohort), Path(cohort.images.filename).parent
    torch.set_num_threads(threads)


def predictions(study, cohort):
    return run_trial(study, cohort, Path(), SETTINGS, SHARING, seeds=[0, 1])["predictions"]


def test_workers_give_the_same_predictions_and_share_parents_though_one_is_killed(project, cohort, monkeypatch, capsys):
    def kill_the_hanging_worker():
        while not (found := list(Path().glob("hanging-*"))):
            time.sleep(0.05)
        os.kill(int(found[0].name.split("-")[1]), signal.SIGKILL)

    Path("hang").touch()
    threading.Thread(target=kill_the_hanging_worker, daemon=True).start()
    monkeypatch.setenv("FAIRTRIAL_WORKERS", "2")
    spread.fill_store(project[0], TRAIN, project[1])
    calls = Path("calls").read_text().split()
    assert len(calls) == 2 * 2 + 1 and str(os.getpid()) not in calls  # seeds x clients, and the killed one

    spread_out = predictions(project[0], cohort)
    assert "runs: 6 stored, 0 to train" in capsys.readouterr().out
    with store.temporary():
        pd.testing.assert_frame_equal(predictions(project[0], cohort), spread_out, check_exact=True)


def test_an_existing_scheduler_is_used_and_a_worker_with_other_code_is_refused(project, cohort, monkeypatch):
    def other_code():
        from fairtrial.training import runs

        runs.code_digest = lambda path: "other"

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster, cluster.get_client() as client:
        monkeypatch.setenv("FAIRTRIAL_SCHEDULER", cluster.scheduler_address)
        spread.fill_store(project[0], TRAIN.model_copy(update={"seeds": [0]}), project[1])
        assert len(Path("calls").read_text().split()) == 2
        client.run(other_code)
        with pytest.raises(UserError, match="other code or data"):
            spread.fill_store(project[0], TRAIN, project[1])


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setenv("FAIRTRIAL_WORKERS", "gpus")
    assert [own["CUDA_VISIBLE_DEVICES"] for own in spread.worker_environments()] == ["3", "5"]


def test_a_slurm_job_runs_one_worker_against_a_scheduler_on_this_machine(monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_SLURM", "4")
    job = {"cores": 8, "memory": "32GB", "job-extra-directives": ["--gres=gpu:1"]}
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in job.items()}),
        spread.slurm_cluster() as cluster,
    ):
        script = cluster.job_script()
    assert "--gres=gpu:1" in script and "tcp://127.0.0.1:" in script
    assert script.rsplit("--nthreads ", 1)[1].startswith("1 ")
