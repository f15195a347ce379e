"""Workers on this machine."""

import os
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from fairtrial.config.errors import UserError
from fairtrial.training.threads import THREADS
from fairtrial.trials.workers import process
from fairtrial.trials.workers.pool import WorkerState


def worker_count(name: str, otherwise: str = "") -> int:
    if not (value := os.environ[name]).isdecimal() or int(value) < 1:
        raise UserError(f"{name}={value}: give a whole number above 0{otherwise}")
    return int(value)


def worker_environments() -> list[dict[str, str]]:
    """One for each local worker: its own GPU, or else its share of the cores."""
    if os.environ["FAIRTRIAL_WORKERS"] == "gpus":
        if not (count := torch.cuda.device_count()):
            raise UserError("FAIRTRIAL_WORKERS=gpus, but torch sees no CUDA device")
        visible = (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")
        own = [{"CUDA_VISIBLE_DEVICES": gpu, "FAIRTRIAL_DEVICE": "cuda"} for gpu in visible[:count]]
    else:
        own = [{}] * worker_count("FAIRTRIAL_WORKERS", ", or `gpus`")
    threads = str(max(1, THREADS.most() // len(own)))
    return [one | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads) for one in own]


class Processes:
    def __init__(self, address: str, keys: Path) -> None:
        self.address, self.free = address, worker_environments()
        self.limit = len(self.free)
        self.shared = {process.KEYS: str(keys), process.PARENT: str(os.getpid()), "TQDM_DISABLE": "1"}
        self.shared["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        self.started: dict[str, tuple[subprocess.Popen, dict[str, str]]] = {}

    def start(self, name: str, log: Path) -> None:
        own, command = self.free.pop(0), [sys.executable, "-P", "-m", process.__name__, self.address, "--name", name]
        with log.open("wb") as file:
            self.started[name] = subprocess.Popen(command, env=os.environ | self.shared | own, stderr=file), own

    def stop(self, name: str) -> None:
        worker, own = self.started.pop(name)
        worker.kill()  # the store takes no harm
        worker.wait()
        self.free.append(own)

    def states(self, names: Collection[str]) -> dict[str, WorkerState]:
        found = {}
        for name in names:
            if (status := self.started[name][0].poll()) is None:
                found[name] = WorkerState(True, False, "running")
            else:
                found[name] = WorkerState(False, True, f"signal {-status}" if status < 0 else f"status {status}")
                self.stop(name)
        return found

    def advice(self, state: WorkerState, *, connected: bool) -> str:
        return "Is there enough memory? Lower FAIRTRIAL_WORKERS, or `train.batch_size`."


@contextmanager
def processes(address: str, keys: Path) -> Iterator[Processes]:
    launcher = Processes(address, keys)
    try:
        yield launcher
    finally:
        for name in list(launcher.started):
            launcher.stop(name)
