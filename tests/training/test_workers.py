"""Real worker processes, and real Dask schedulers on 127.0.0.1."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import psutil
import pytest
import torch
from distributed import LocalCluster, rpc
from toys import ARMS

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.storage import store
from fairtrial.studies import registry
from fairtrial.training.settings import Train
from fairtrial.training.threads import threads
from fairtrial.trials.executor import execute
from fairtrial.trials.trial import Trial
from fairtrial.trials.workers import cluster, local, network, process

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
def train(cohort, tmp_path, monkeypatch):
    """Carry out the trial with the workers that these variables ask for. Returns its predictions' bytes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FAIRTRIAL_WORKERS")
    shutil.copytree(Path(cohort.images.filename).parent, layout.COHORTS / "spots")
    Path("methods").mkdir()
    Path("methods/spy.py").write_text(SPY)

    def train(train=TRAIN, study="fedmme", **variables):
        reopen = partial(Trial.read, study, registry.arm_class(study), train, "spots")
        with mock.patch.dict(os.environ, variables):
            execute(reopen(), Path("runs"), Path("models"), reopen=reopen)
        return Path("runs/predictions.parquet").read_bytes()

    return train


def callers():
    return Path("calls").read_text().split()


@pytest.mark.parametrize("study", ARMS)
def test_workers_give_the_bytes_of_one_process_whatever_its_threads(train, study):
    arms = {"a": {}, "b": {"attribute": "sex"}}
    settings = Train(seeds=[0, 1], settings=merge(ARMS[study], {"train": {"epochs": 1}}), arms=arms)
    spread_out = train(settings, study, FAIRTRIAL_WORKERS="2")
    with store.temporary(), threads(3):
        assert train(settings, study, FAIRTRIAL_WORKERS="1") == spread_out


def test_by_default_each_core_has_a_worker_as_far_as_threads_and_memory_allow(monkeypatch):
    monkeypatch.delenv("FAIRTRIAL_WORKERS")
    monkeypatch.setattr(local, "cores", lambda: 8)
    for gigabytes, each, workers in ((64, 1, 8), (64, 4, 2), (5, 1, 3)):
        monkeypatch.setattr(psutil, "virtual_memory", mock.Mock(return_value=mock.Mock(available=gigabytes * 1e9)))
        assert len(local.worker_environments(each)) == workers


def test_workers_share_their_work_and_the_stage_goes_on_when_one_is_killed(train, capsys):
    def kill_the_hanging_worker():
        while not (found := list(Path().glob("hanging-*"))):
            time.sleep(0.05)
        os.kill(int(found[0].name.split("-")[1]), signal.SIGKILL)

    spread_out = train(FAIRTRIAL_WORKERS="2")
    assert len(callers()) == 2 * 2 and str(os.getpid()) not in callers()  # seeds x clients
    Path("hang").touch()
    threading.Thread(target=kill_the_hanging_worker, daemon=True).start()
    with store.temporary():
        assert train(FAIRTRIAL_WORKERS="2") == spread_out
    assert "a worker was killed, so the runs go on with 1 worker" in capsys.readouterr().out
    assert not multiprocessing.active_children()


def test_fewer_workers_go_on_when_memory_runs_short(train, monkeypatch, capsys):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: mock.Mock(percent=99))
    train(FAIRTRIAL_WORKERS="2")
    assert "memory is short, so the runs go on with 1 worker" in capsys.readouterr().out
    assert str(os.getpid()) in callers() and not multiprocessing.active_children()


def test_a_workers_error_is_the_stages_and_ends_the_others(train):
    Path("methods/spy.py").write_text("def train(task, fit):\n    1 / 0\n")
    with pytest.raises(UserError, match=r"ensemble seed \d: methods/spy.py, line 2: ZeroDivisionError"):
        train(FAIRTRIAL_WORKERS="2")
    assert not multiprocessing.active_children()


def test_a_slurm_jobs_worker_trains_listens_on_loopback_and_admits_only_this_runs_keys(train, monkeypatch):
    alone = train(FAIRTRIAL_WORKERS="1")
    with (
        store.temporary(),
        network.new_keys() as keys,
        network.new_keys() as other_keys,
        network.scheduler(network.LOOPBACK, keys) as client,
    ):
        command = [sys.executable, "-m", process.__name__, client.scheduler.address]
        worker = subprocess.Popen(command, env=os.environ | {process.KEYS: str(keys)}, stderr=subprocess.DEVNULL)
        try:
            client.wait_for_workers(1, timeout=120)
            ports = [one for one in psutil.Process(worker.pid).net_connections() if one.status == "LISTEN"]
            assert {one.laddr.ip for one in ports} == {"127.0.0.1"}
            assert {file.stat().st_mode & 0o077 for file in (keys, *keys.iterdir())} == {0}

            async def identity(place, folder):
                arguments = network.security(folder).get_connection_args("client")
                async with rpc(place, timeout=1, connection_args=arguments) as peer:
                    return await peer.identity()

            for place in (*client.scheduler_info()["workers"], client.scheduler.address):
                assert client.sync(identity, place, keys)["type"] in ("Worker", "Scheduler")
                with pytest.raises(OSError):
                    client.sync(identity, place, other_keys)

            monkeypatch.setattr(cluster, "_users_scheduler", lambda address: nullcontext(client))
            assert train(FAIRTRIAL_SCHEDULER="its address") == alone and str(worker.pid) in callers()
            client.run(exec, "from fairtrial.trials import keys; keys.code_key = lambda kind: 'other'")
            with pytest.raises(UserError, match="other code or data"):
                train(TRAIN.model_copy(update={"seeds": [2]}), FAIRTRIAL_SCHEDULER="its address")
        finally:
            worker.kill()
            worker.wait()
    assert not keys.exists()


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setenv("FAIRTRIAL_WORKERS", "gpus")
    assert [own["CUDA_VISIBLE_DEVICES"] for own in local.worker_environments()] == ["3", "5"]


def test_a_scheduler_without_workers_is_not_waited_for_in_silence(train, monkeypatch):
    def speak(text, **_):
        if text.startswith("waiting"):
            raise TimeoutError(text)

    monkeypatch.setattr(cluster, "FIRST_NOTICE", 0)
    monkeypatch.setattr(cluster, "print", speak, raising=False)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp://") as own,
        pytest.raises(TimeoutError, match="waiting for 6 runs, with 0 of the workers connected"),
    ):
        train(FAIRTRIAL_SCHEDULER=own.scheduler_address)
