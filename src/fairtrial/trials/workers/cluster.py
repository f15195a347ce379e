"""Fill the store from several processes, GPUs or machines, with Dask. The outputs are then written as ever.

Workers need the project's folder and the store at the same paths as this process, as on a cluster's shared disk.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config.errors import UserError, counted
from fairtrial.storage import store
from fairtrial.training.data import Rows
from fairtrial.training.settings import Train
from fairtrial.training.study import Study
from fairtrial.trials.design import Design
from fairtrial.trials.runs import Run, list_runs
from fairtrial.trials.workers import local, network, slurm
from fairtrial.trials.workers.pool import Pool

VARIABLES = ("FAIRTRIAL_WORKERS", "FAIRTRIAL_SCHEDULER", "FAIRTRIAL_SLURM")
TICK = 0.5
FIRST_NOTICE, LONGEST_SILENCE = 30.0, 600.0  # seconds in which no run finishes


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
    with _workers() as (client, pool):
        where = Path.cwd(), store.root().resolve(), cohort, rows, keep_all
        futures = {}
        for rank, place in enumerate(missing):
            arguments = study, train, *where, place, every[place].key
            futures[client.submit(_carry_out, *arguments, priority=-rank, pure=False)] = every[place]
        print(f"runs: {len(every) - len(missing)} stored, {len(missing)} sent to workers", flush=True)
        with tqdm(desc=study.name, total=len(futures), unit="run", smoothing=0) as bar:
            for future in _as_finished(client, pool, futures):
                _require_stored(future, futures[future])
                bar.update()


def _as_finished(client: Any, pool: Pool | None, futures: dict[Any, Run]) -> Iterator[Any]:
    """Meanwhile the workers are tended, and a long wait is explained."""
    waiting, spoken, silence = list(futures), time.monotonic(), FIRST_NOTICE
    while True:
        finished = [future for future in waiting if future.done()]
        yield from finished
        if not (waiting := [future for future in waiting if future not in finished]):
            return
        workers = client.scheduler_info(n_workers=-1)["workers"]
        if any(worker["nthreads"] > 1 for worker in workers.values()):
            raise UserError("start each worker with --nthreads 1: runs in one process would share random numbers")
        if pool:
            at_work = client.processing()
            try:
                pool.tend(len(waiting), {one["name"]: bool(at_work.get(address)) for address, one in workers.items()})
            except UserError as error:
                raise UserError(f"{futures[waiting[0]].name} is not finished: {error}") from None
        if finished:
            spoken = time.monotonic()
        elif time.monotonic() - spoken > silence:
            states = f"; they are {pool.summary()}" if pool else ""
            print(
                f"waiting for {counted(len(waiting), 'run')}, with {len(workers)} of the workers connected{states}",
                flush=True,
            )
            spoken, silence = time.monotonic(), min(2 * silence, LONGEST_SILENCE)
        time.sleep(TICK)


def _require_stored(future: Any, run: Run) -> None:
    from distributed import KilledWorker

    if future.cancelled():
        raise UserError(f"the scheduler was lost before {run.name} had finished: run again to go on")
    if isinstance(error := future.exception(), KilledWorker):
        raise UserError(f"{run.name} ended every worker that tried it: do they have enough memory and time?")
    if error:
        future.result()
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
def _workers() -> Iterator[tuple[Any, Pool | None]]:
    """A client, and the pool that keeps its workers alive unless they are the user's own."""
    if find_spec("distributed") is None or (os.environ.get("FAIRTRIAL_SLURM") and find_spec("dask_jobqueue") is None):
        raise UserError("workers need Dask: run `pip install -e '.[cluster]'` in fairtrial's checkout")
    if address := os.environ.get("FAIRTRIAL_SCHEDULER"):
        with _users_scheduler(address) as client:
            yield client, None
        return
    host, port, launch = network.LOOPBACK, 0, local.processes
    if os.environ.get("FAIRTRIAL_SLURM"):
        host, launch = slurm.scheduler_host(), slurm.jobs  # type: ignore[assignment]
        port = (slurm.setting("scheduler-options") or {}).get("port", 0)  # a firewall may open only one
    with (
        network.new_keys() as keys,
        network.scheduler(host, keys, port) as client,
        launch(client.scheduler.address, keys) as launcher,
    ):
        yield client, Pool(launcher, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")


def _users_scheduler(address: str) -> Any:
    from distributed import Client
    from distributed.comm import get_address_host

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"FAIRTRIAL_SCHEDULER: {error}") from None
    if client.scheduler.address.startswith("tcp:") and not network.is_loopback(get_address_host(address)):
        print(f"warning: {address} has no TLS, so anyone who reaches it can run code on its workers", file=sys.stderr)
    return client
