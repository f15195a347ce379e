"""Workers as Slurm jobs. A job's queue, account, cores, memory and GPUs come from Dask's jobqueue.yaml."""

import getpass
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from fairtrial.config.errors import UserError
from fairtrial.config.machine import ONE_THREAD
from fairtrial.trials.workers import process
from fairtrial.trials.workers.network import LOOPBACK, one_address
from fairtrial.trials.workers.pool import WorkerState
from fairtrial.trials.workers.task import worker_count

POLL = 10.0  # seconds between questions to the controller, which all of a cluster's users share
ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
# Reasons for which a pending job will still be pending next week.
HOPELESS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|Invalid|NeverSatisfied|PerJob|MaxMemPerLimit"
)
SETTINGS = "under jobqueue.slurm in Dask's configuration"


def jobqueue() -> ModuleType:
    """Importing it makes Ctrl-C end a program with success, so that is undone."""
    before = signal.getsignal(signal.SIGINT)
    import dask_jobqueue.slurm

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, before)
    return dask_jobqueue.slurm


def setting(name: str) -> Any:
    import dask

    jobqueue()  # it brings the defaults
    return dask.config.get(f"jobqueue.slurm.{name}", None)


def scheduler_host() -> str:
    """The address that the user gave. Without one it is loopback, where only a job on this node could connect."""
    from distributed.utils import get_ip_interface

    options = setting("scheduler-options") or {}
    if host := os.environ.get("FAIRTRIAL_HOST") or options.get("host"):
        return one_address(host, "FAIRTRIAL_HOST")
    if interface := options.get("interface") or setting("interface"):
        try:
            return get_ip_interface(interface)
        except ValueError as error:
            raise UserError(f"`interface` {SETTINGS}: {error}") from None
    listed = _call("sinfo", "--noheader", "--Node", "--format=%n").stdout.split() if shutil.which("sinfo") else []
    if others := sorted(
        {name.partition(".")[0] for name in listed} - {"localhost", socket.gethostname().partition(".")[0]}
    ):
        raise UserError(
            f"Slurm has other nodes, such as {others[0]}: set FAIRTRIAL_HOST to an address of this machine that they "
            f"can reach, or `interface` {SETTINGS}"
        )
    return LOOPBACK


def job_options(keys: Path) -> dict[str, Any]:
    """What we add to the user's settings. Their own prologue comes last, so it can override ours."""
    if not (setting("cores") and setting("memory")):
        raise UserError(f"FAIRTRIAL_SLURM: set a job's `cores` and `memory` {SETTINGS}")
    variables = ONE_THREAD | {process.KEYS: str(keys), "TQDM_DISABLE": "1", "PYTHONUNBUFFERED": "1"}
    exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    prologue = [*exports, *(setting("job-script-prologue") or setting("env-extra") or [])]
    return {"processes": 1, "worker_command": process.__name__, "job_script_prologue": prologue}


class Jobs:
    def __init__(self, address: str, keys: Path, to_cancel: IO[str]) -> None:
        self.address, self.options, self.to_cancel = address, job_options(keys), to_cancel
        self.limit = worker_count("FAIRTRIAL_SLURM")
        self.ids: dict[str, str] = {}
        self.asked = time.monotonic()

    def start(self, name: str, log: Path) -> None:
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as script:
            script.write(jobqueue().SLURMJob(self.address, name, **self.options).job_script())
            script.flush()
            output = [] if setting("log-directory") else [f"--output={str(log).replace('%', '%%')}"]
            done = _call("sbatch", *output, script.name)
        if done.returncode or not (found := re.search(r"(?m)(?:^|batch job )(\d+)", done.stdout)):
            raise UserError(
                f"Slurm refused a job: {done.stderr.strip() or done.stdout.strip()}\nSee the settings {SETTINGS}."
            )
        self.ids[name] = found[1]
        print(found[1], file=self.to_cancel, flush=True)

    def stop(self, name: str) -> None:
        _call("scancel", self.ids.pop(name))

    def states(self, names: Collection[str]) -> dict[str, WorkerState]:
        """Nothing, if Slurm was asked a moment ago."""
        if not names or time.monotonic() - self.asked < POLL:
            return {}
        self.asked = time.monotonic()
        done = _call(
            "squeue", "--noheader", "--all", "--states=all", f"--user={getpass.getuser()}", "--format=%i|%T|%r"
        )
        if done.returncode:  # a controller may be away for a while, and its jobs go on
            return dict.fromkeys(names, WorkerState(False, False, f"unknown ({done.stderr.strip()})"))
        listed = {line.split("|")[0]: line.split("|", 2)[1:] for line in done.stdout.splitlines()}
        return {name: self._state(self.ids[name], listed) for name in names}

    def _state(self, job: str, listed: dict[str, list[str]]) -> WorkerState:
        state, reason = listed.get(job, ("COMPLETED", ""))  # Slurm soon forgets a job that has ended
        if state == "PENDING" and HOPELESS.search(reason):
            raise UserError(f"Slurm will never start job {job}, for the reason {reason}. See the settings {SETTINGS}.")
        return WorkerState(state == "RUNNING", state in ENDED, f"PENDING ({reason})" if state == "PENDING" else state)

    def advice(self, state: WorkerState, *, connected: bool) -> str:
        if not connected:
            return f"A node must reach {self.address} (FAIRTRIAL_HOST), and see this Python and the store."
        if state.words == "TIMEOUT":
            return f"Raise `walltime` {SETTINGS}."
        return f"Is there enough memory? Raise `memory` {SETTINGS}, or lower `train.batch_size`."


@contextmanager
def jobs(address: str, keys: Path) -> Iterator[Jobs]:
    """The jobs are cancelled however this process ends, by a helper that waits for its pipe to close."""
    if missing := [name for name in ("sbatch", "squeue", "scancel") if not shutil.which(name)]:
        raise UserError(f"FAIRTRIAL_SLURM is set, but {missing[0]} is not on PATH")
    command = ["sh", "-c", 'ids=$(cat); [ -z "$ids" ] || scancel $ids']
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, start_new_session=True
    ) as helper:
        assert helper.stdin
        yield Jobs(address, keys, helper.stdin)


def _call(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"{command[0]} gave no answer in 120 s")
