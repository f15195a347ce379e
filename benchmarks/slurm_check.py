"""Run a small trial through a real Slurm, and let its jobs go wrong in every way that a cluster's do.

It starts a Slurm of its own on loopback, and touches no other. It takes about 12 minutes, mostly waiting for walltimes.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
from one_node_slurm import one_node_slurm

from fairtrial.pipeline.template import lay_out

# It notes its worker, and makes each client as slow as a real one.
METHOD = """
import json, os, pathlib, time, torch
def train(task, fit):
    pathlib.Path("worker.json").write_text(json.dumps({"pid": os.getpid(), "threads": torch.get_num_threads()}))
    time.sleep(float(os.environ["SECONDS_A_CLIENT"]))
    fit(task)
"""


class Trial:
    """A project of its own, in which `dvc repro` has been started."""

    def __init__(self, folder: Path, *, seconds: float = 0, clients: int = 2, jobs: int = 1, **job: object) -> None:
        self.folder = folder
        lay_out(folder)
        (folder / "methods/slow.py").write_text(METHOD)
        settings = {"partition": {"kind": "iid", "clients": clients, "min_cases": 2}, "image_size": 16}
        settings |= {"backbone": {"name": "resnet10t", "width": 0.125}, "own": {"function": "methods.slow:train"}}
        train = {"seeds": [0, 1][: max(jobs, 1)], "settings": settings | {"train": {"epochs": 1}}, "arms": {"vote": {}}}
        params = {"phantoms": {"few": {"subjects": 60}}, "fedmme": {"few": {"cohort": "few", "train": train}}}
        (folder / "params.yaml").write_text(json.dumps(params))
        job = {"name": folder.name, "cores": 1, "memory": "2GB", "walltime": "00:20:00"} | job
        (folder / "jobqueue.yaml").write_text(json.dumps({"jobqueue": {"slurm": job}}))
        variables = {
            "DASK_CONFIG": str(folder / "jobqueue.yaml"),
            "FAIRTRIAL_SLURM": str(jobs or ""),
            "FAIRTRIAL_STORE": "",
        }
        variables |= {"SECONDS_A_CLIENT": str(seconds), "OMP_NUM_THREADS": "1", "DVC_NO_ANALYTICS": "1"}
        variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        with (folder / "output").open("w") as output:
            options = {"cwd": folder, "stdout": output, "stderr": output, "start_new_session": True}
            self.dvc = subprocess.Popen(["dvc", "repro", "train_fedmme@few"], env=os.environ | variables, **options)

    def until(self, happened: Callable[[], object]) -> None:
        while not happened():
            assert self.dvc.poll() is None, (self.folder / "output").read_text()[-3000:]
            time.sleep(0.5)

    def worker(self) -> dict[str, int]:
        file = self.folder / "worker.json"
        self.until(lambda: file.exists() and file.read_text())
        return json.loads(file.read_text())

    def queued(self) -> list[str]:
        command = ["squeue", "--noheader", "--format=%i", f"--name={self.folder.name}"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    def end(self, *, succeeds: bool, saying: str = "") -> str:
        status, output = self.dvc.wait(), (self.folder / "output").read_text()
        assert (status == 0) == succeeds and saying in output, f"status {status}: {output[-3000:]}"
        assert ("train_fedmme@few:" in (self.folder / "dvc.lock").read_text()) == succeeds
        deadline = time.monotonic() + 60
        while self.queued():
            assert time.monotonic() < deadline, "its jobs are still queued"
            time.sleep(1)
        assert not list(self.folder.glob("slurm-*")), "Slurm's logs are in the project"
        return output

    def predictions(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "data/runs/fedmme/few/predictions.parquet")


def several_cores(folder: Path) -> str:
    trial = Trial(folder, seconds=5, jobs=2, cores=2, **{"worker-extra-args": ["--resources", "MINE=1"]})
    worker = trial.worker()
    processes = [psutil.Process(worker["pid"]), *psutil.Process(trial.dvc.pid).children(recursive=True)]
    ports = [one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"]
    assert ports and set(ports) <= {"127.0.0.1", os.environ.get("FAIRTRIAL_HOST")}, ports
    command = " ".join(processes[0].cmdline())
    assert worker["threads"] == 2 and "MINE=1" in command and " tls://" in command, (worker, command)
    trial.end(succeeds=True)
    return f"2 threads, TLS, and {len(ports)} ports, on {' and '.join(sorted(set(ports)))}"


def cancelled(folder: Path) -> str:
    trial = Trial(folder, seconds=5)
    trial.worker()
    subprocess.run(["scancel", *trial.queued()], check=True)
    trial.end(succeeds=True, saying="ended with CANCELLED")
    local = Trial(folder.with_name("without_slurm"), jobs=0)
    local.end(succeeds=True)
    pd.testing.assert_frame_equal(trial.predictions(), local.predictions(), check_exact=True)
    return "it is replaced, and the predictions are those of a run without Slurm"


def many_walltimes(folder: Path) -> str:
    expiries = Trial(folder, seconds=42, clients=8, walltime="00:01:00").end(succeeds=True).count("ended with TIMEOUT")
    assert expiries >= 4, f"only {expiries} expiries"
    return f"one run finished over {expiries} expiries"


def failing(saying: str, **options: object) -> Callable[[Path], str]:
    def scenario(folder: Path) -> str:
        output = Trial(folder, **options).end(succeeds=False, saying=saying)
        return next(line for line in output.splitlines() if saying in line)

    return scenario


def signalled(number: signal.Signals) -> Callable[[Path], str]:
    def scenario(folder: Path) -> str:
        trial = Trial(folder, jobs=2, **{"job-extra-directives": ["--begin=now+1hour"]})
        trial.until(lambda: len(trial.queued()) == 2)
        os.killpg(trial.dvc.pid, number)
        trial.end(succeeds=False)
        return "DVC records nothing, and the pending jobs are cancelled"

    return scenario


SCENARIOS = {
    "many_walltimes": many_walltimes,
    "short_walltime": failing("Raise `walltime`", seconds=200, walltime="00:01:00"),
    "never_connects": failing("s without connecting", **{"job-script-prologue": ["sleep 1000"]}),
    "several_cores": several_cores,
    "cancelled": cancelled,
    "refused": failing("invalid partition", queue="absent"),
    "never_starts": failing("PartitionTimeLimit", walltime="05:00:00"),
    "ends_at_once": failing("ended without connecting", **{"job-script-prologue": ["echo no such module; exit 3"]}),
    **{name.lower(): signalled(signal.Signals[name]) for name in ("SIGINT", "SIGTERM", "SIGKILL")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=SCENARIOS)
    names = parser.parse_args().only or SCENARIOS
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on ignoring it

    def passes(name: str) -> bool:
        try:
            print(f"ok {name}: {SCENARIOS[name](Path(scratch, name))}", flush=True)
        except AssertionError as error:
            print(f"FAILED {name}: {error}", flush=True)
            return False
        return True

    with (
        tempfile.TemporaryDirectory() as scratch,
        one_node_slurm(Path(scratch, "slurm")),
        ThreadPoolExecutor(4) as pool,
    ):
        print(subprocess.run(["sinfo", "--version"], capture_output=True, text=True).stdout, end="", flush=True)
        passed = list(pool.map(passes, names))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
