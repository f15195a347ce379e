"""Fill the store from several processes, GPUs or machines, with Dask. The outputs are then written as ever.

Workers need the project's folder and the store at the same paths as this process, as on a cluster's shared disk.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from fairtrial import stage, store
from fairtrial.cohorts.cohort import Cohort
from fairtrial.errors import UserError
from fairtrial.training.data import Rows
from fairtrial.training.design import Design
from fairtrial.training.runs import list_runs
from fairtrial.training.settings import Train
from fairtrial.training.study import Study

VARIABLES = ("FAIRTRIAL_WORKERS", "FAIRTRIAL_SCHEDULER", "FAIRTRIAL_SLURM")
LOOPBACK = "127.0.0.1"


def wanted() -> bool:
    chosen = [name for name in VARIABLES if os.environ.get(name)]
    if len(chosen) > 1:
        raise UserError(f"set only one of {' and '.join(chosen)}")
    return bool(chosen)


def fill_store(study: Study, train: Train, cohort: Path, rows: Rows | None = None, *, keep_all: bool = False) -> None:
    every = list_runs(study, train, Design(Cohort.read(cohort), train, rows), keep_all=keep_all)
    missing = [place for place, run in enumerate(every) if not run.is_stored()]
    if not missing:
        return
    # Arm by arm, so that workers start on different seeds and seldom wait for a parent that another is making.
    arms = list(dict.fromkeys((run.planned.condition, run.planned.arm) for run in every))
    missing.sort(key=lambda place: arms.index((every[place].planned.condition, every[place].planned.arm)))
    with _client() as client:
        from distributed import KilledWorker, as_completed

        where = Path.cwd(), store.root().resolve(), cohort, rows, keep_all
        futures = {
            client.submit(_carry_out, study, train, *where, place, every[place].key, priority=-rank, pure=False): place
            for rank, place in enumerate(missing)
        }
        print(f"runs: {len(every) - len(missing)} stored, {len(missing)} sent to workers", flush=True)
        for future in tqdm(as_completed(futures, loop=client.loop), study.name, len(futures), unit="run", smoothing=0):
            run = every[futures[future]]
            try:
                future.result()
            except KilledWorker:
                raise UserError(f"{run.name} killed every worker that tried it: is there enough memory?") from None
            if not run.is_stored():
                raise UserError(f"a worker finished {run.name}, but {store.root()} lacks it: share that folder")


def _carry_out(
    study: Study,
    train: Train,
    project: Path,
    runs: Path,
    cohort: Path,
    rows: Rows | None,
    keep_all: bool,
    place: int,
    key: str,
) -> None:
    if not (project / cohort).is_dir():
        raise UserError(f"a worker cannot see {project / cohort}: workers need the project on a shared disk")
    os.chdir(project)
    os.environ["FAIRTRIAL_STORE"] = str(runs)
    run = list_runs(study, train, Design(Cohort.read(cohort), train, rows), keep_all=keep_all)[place]
    if run.key != key:  # a process keeps the code, and the code's digest, that it first loaded
        raise UserError("a worker has other code or data than this stage: restart it from this project's folder")
    run.result()


@contextmanager
def _client() -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise UserError("workers need Dask: run `pip install -e '.[cluster]'` in fairtrial's checkout") from None
    with ExitStack() as stack:
        if address := os.environ.get("FAIRTRIAL_SCHEDULER"):
            try:
                client = stack.enter_context(Client(address, set_as_default=False))
            except (OSError, ValueError) as error:
                raise UserError(f"FAIRTRIAL_SCHEDULER: {error}") from None
            if any(threads > 1 for threads in client.nthreads().values()):
                raise UserError("start each worker with --nthreads 1: runs in one process would share random numbers")
        else:
            cluster = slurm_cluster() if os.environ.get("FAIRTRIAL_SLURM") else _local_cluster()
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        yield client


def _scheduler_options() -> dict[str, Any]:
    """A scheduler runs any code that it is sent, so it listens on this machine alone unless told otherwise."""
    host = os.environ.get("FAIRTRIAL_HOST") or LOOPBACK
    return {"host": host, "port": 0, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


def worker_environments() -> list[dict[str, str]]:
    """One for each local worker: its own GPU, or else its share of the cores."""
    if os.environ["FAIRTRIAL_WORKERS"] == "gpus":
        if not (count := torch.cuda.device_count()):
            raise UserError("FAIRTRIAL_WORKERS=gpus, but torch sees no CUDA device")
        visible = (os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(count)))).split(",")
        own = [{"CUDA_VISIBLE_DEVICES": gpu, "FAIRTRIAL_DEVICE": "cuda"} for gpu in visible[:count]]
    else:
        own = [{}] * _count("FAIRTRIAL_WORKERS", ", or `gpus`")
    threads = str(max(1, torch.get_num_threads() // len(own)))
    return [one | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), threads) for one in own]


@contextmanager
def _local_cluster() -> Iterator[Any]:
    import dask
    from distributed import Nanny, Scheduler, SpecCluster

    # Dask's memory watchdog would count a memory-mapped cohort, and pause the worker.
    options = {"host": LOOPBACK, "nthreads": 1, "memory_limit": 0, "dashboard_address": f"{LOOPBACK}:0"}
    workers = {
        str(index): {"cls": Nanny, "options": options | {"env": own | {"TQDM_DISABLE": "1"}, "preload": [__name__]}}
        for index, own in enumerate(worker_environments())
    }
    scheduler = {"cls": Scheduler, "options": _scheduler_options() | {"host": LOOPBACK}}
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),  # it would override the thread counts
        SpecCluster(workers, scheduler, silence_logs=40) as cluster,
    ):
        yield cluster


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker as it starts."""
    stage.die_with(os.getppid())


def slurm_cluster() -> Any:
    """The queue, account, cores, memory and GPUs of a job come from Dask's own jobqueue.yaml."""
    from dask_jobqueue import SLURMCluster

    jobs = _count("FAIRTRIAL_SLURM")
    try:
        cluster = SLURMCluster(processes=1, scheduler_options=_scheduler_options(), worker_extra_args=_ONE_RUN)
    except ValueError as error:
        raise UserError(f"FAIRTRIAL_SLURM: {error} Set them under jobqueue.slurm in Dask's configuration.") from None
    cluster.adapt(minimum_jobs=0, maximum_jobs=jobs, target_duration="1s")  # a job that times out is replaced
    return cluster


_ONE_RUN = ["--nthreads", "1", "--memory-limit", "0", "--no-dashboard"]


def _count(name: str, otherwise: str = "") -> int:
    if not (value := os.environ[name]).isdecimal() or int(value) < 1:
        raise UserError(f"{name}={value}: give a whole number above 0{otherwise}")
    return int(value)
