"""Real Dask schedulers and worker processes on 127.0.0.1."""

import os
import signal
import threading
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from distributed import LocalCluster, rpc
from helpers import run_trial
from toys import ARMS, toy_study

from fairtrial.config.errors import UserError
from fairtrial.storage import store
from fairtrial.training.settings import Train
from fairtrial.trials.workers import cluster, local, network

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
    cluster.fill_store(project[0], TRAIN, project[1])
    calls = Path("calls").read_text().split()
    assert len(calls) == 2 * 2 + 1 and str(os.getpid()) not in calls  # seeds x clients, and the killed one

    spread_out = predictions(project[0], cohort)
    assert "runs: 6 stored, 0 to train" in capsys.readouterr().out
    with store.temporary():
        pd.testing.assert_frame_equal(predictions(project[0], cohort), spread_out, check_exact=True)


def test_an_existing_scheduler_is_used_and_a_worker_with_other_code_is_refused(project, cohort, monkeypatch):
    def other_code():
        from fairtrial.trials import runs

        runs.code_digest = lambda path: "other"

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as own, own.get_client() as client:
        monkeypatch.setenv("FAIRTRIAL_SCHEDULER", own.scheduler_address)
        cluster.fill_store(project[0], TRAIN.model_copy(update={"seeds": [0]}), project[1])
        assert len(Path("calls").read_text().split()) == 2
        client.run(other_code)
        with pytest.raises(UserError, match="other code or data"):
            cluster.fill_store(project[0], TRAIN, project[1])


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setenv("FAIRTRIAL_WORKERS", "gpus")
    assert [own["CUDA_VISIBLE_DEVICES"] for own in local.worker_environments()] == ["3", "5"]


def test_a_worker_has_its_threads_listens_on_loopback_and_admits_only_this_runs_keys(monkeypatch, tmp_path):
    monkeypatch.setenv("FAIRTRIAL_WORKERS", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(local.THREADS, "most", lambda: 1)
    with (
        network.new_keys() as keys,
        network.new_keys() as other_keys,
        network.scheduler(network.LOOPBACK, keys) as client,
        local.processes(client.scheduler.address, keys) as launcher,
    ):
        launcher.start("one", tmp_path / "log")
        client.wait_for_workers(1, timeout=120)
        [(address, (pid, threads))] = client.run(lambda: (os.getpid(), __import__("torch").get_num_threads())).items()
        ports = [one for one in psutil.Process(pid).net_connections() if one.status == "LISTEN"]
        assert threads == 1 and {one.laddr.ip for one in ports} == {"127.0.0.1"}
        assert {file.stat().st_mode & 0o077 for file in (keys, *keys.iterdir())} == {0}

        async def identity(place, folder):
            async with rpc(
                place, timeout=1, connection_args=network.security(folder).get_connection_args("client")
            ) as peer:
                return await peer.identity()

        for place in (address, client.scheduler.address):
            assert client.sync(identity, place, keys)["type"] in ("Worker", "Scheduler")
            with pytest.raises(OSError):
                client.sync(identity, place, other_keys)
    assert not keys.exists() and not psutil.pid_exists(pid)


def test_a_scheduler_without_workers_is_not_waited_for_in_silence(project, monkeypatch):
    def speak(text, **_):
        if text.startswith("waiting"):
            raise TimeoutError(text)

    monkeypatch.setattr(cluster, "FIRST_NOTICE", 0)
    monkeypatch.setattr(cluster, "print", speak, raising=False)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp://") as own:
        monkeypatch.setenv("FAIRTRIAL_SCHEDULER", own.scheduler_address)
        with pytest.raises(TimeoutError, match="waiting for 6 runs, with 0 of the workers connected"):
            cluster.fill_store(project[0], TRAIN, project[1])
