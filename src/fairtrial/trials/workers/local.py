"""Workers on this machine: a process for each core or GPU, as far as the memory goes."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import psutil

from fairtrial.config.errors import UserError, counted
from fairtrial.config.machine import cores, die_with
from fairtrial.trials.runs import Run, list_runs
from fairtrial.trials.trial import Trial
from fairtrial.trials.workers.task import carry_out, worker_count

SMALLEST_WORKER = 1.5e9  # bytes
RESERVE = 0.05  # the share of the memory that workers leave free
TICK = 0.2  # seconds between looks at it

Environment = dict[str, str]
_runs: list[Run] = []  # in a worker


def train(reopen: Callable[[], Trial], waiting: dict[int, Run], finished: Callable[[], object]) -> None:
    """What a run will need is not known beforehand. So when memory runs short, half as many workers go on."""
    runs = list(waiting.values())
    runs[0].trial.study  # noqa: B018 - loaded here, so that forked workers share the libraries
    threads = max(arm.threads for run in runs for arm in run.planned.candidates.values())
    environments = worker_environments(threads)[: len(runs)]
    while len(environments) > 1:
        try:
            return _side_by_side(reopen, waiting, finished, environments)
        except (BrokenProcessPool, MemoryError) as error:
            environments = environments[: len(environments) // 2]
            cause = "memory is short" if isinstance(error, MemoryError) else "a worker was killed"
            print(f"{cause}, so the runs go on with {counted(len(environments), 'worker')}", flush=True)


def worker_environments(threads: int = 1) -> list[Environment]:
    """One for each worker."""
    import torch

    from fairtrial.training.devices import device

    asked = os.environ.get("FAIRTRIAL_WORKERS")
    if asked == "gpus":
        if not (count := torch.cuda.device_count()):
            raise UserError("FAIRTRIAL_WORKERS=gpus, but torch sees no CUDA device")
        visible = (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")
        return [{"CUDA_VISIBLE_DEVICES": gpu, "FAIRTRIAL_DEVICE": "cuda"} for gpu in visible[:count]]
    if asked:
        return [{}] * worker_count("FAIRTRIAL_WORKERS", ", or `gpus`")
    if device().type != "cpu":
        return [{}]
    return [{}] * min(cores() // threads, int(psutil.virtual_memory().available / SMALLEST_WORKER))


def _side_by_side(
    reopen: Callable[[], Trial],
    waiting: dict[int, Run],
    finished: Callable[[], object],
    environments: list[Environment],
) -> None:
    """Finished runs leave `waiting`."""
    from fairtrial.training.devices import device

    # Neither CUDA nor macOS's libraries survive a fork.
    forks = sys.platform == "linux" and not environments[0] and device().type == "cpu"
    context, others = multiprocessing.get_context("fork" if forks else "spawn"), multiprocessing.active_children()
    free = context.SimpleQueue()
    for environment in environments:
        free.put(environment)
    gc.freeze()  # or each worker's collector would touch, and so copy, all that the libraries hold
    with ProcessPoolExecutor(len(environments), context, _start, (reopen, free, os.getpid())) as pool:
        try:
            places = {pool.submit(_carry_out, place, run.key): place for place, run in waiting.items()}
            while places:
                for future in wait(places, TICK, FIRST_COMPLETED).done:
                    future.result()
                    del waiting[places.pop(future)]
                    finished()
                if places and psutil.virtual_memory().percent > 100 * (1 - RESERVE):
                    raise MemoryError
        except BaseException:
            for worker in set(multiprocessing.active_children()) - set(others):
                worker.kill()  # the store takes no harm, and a long run goes on from its last saved epoch
            raise


def _start(reopen: Callable[[], Trial], free: Any, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the stage ends its workers
    die_with(parent)
    os.environ.update(free.get())
    _runs[:] = list_runs(reopen())


def _carry_out(place: int, key: str) -> None:
    carry_out(_runs[place], key)
