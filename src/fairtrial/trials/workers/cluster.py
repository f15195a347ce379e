"""Workers on other machines, with Dask: Slurm jobs, or those of the user's own scheduler.

Workers need the project's folder and the store at the same paths as this process, as on a cluster's shared disk.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fairtrial.config.errors import UserError, counted
from fairtrial.storage import store
from fairtrial.trials.runs import Run, list_runs
from fairtrial.trials.trial import Trial
from fairtrial.trials.workers import network, slurm
from fairtrial.trials.workers.pool import Pool
from fairtrial.trials.workers.task import carry_out

TICK = 0.5
FIRST_NOTICE, LONGEST_SILENCE = 30.0, 600.0  # seconds in which no run finishes


def train(reopen: Callable[[], Trial], waiting: dict[int, Run], finished: Callable[[], object]) -> None:
    with _workers() as (client, pool):
        futures = {}
        for rank, (place, run) in enumerate(waiting.items()):
            arguments = reopen, Path.cwd(), store.root().resolve(), place, run.key
            futures[client.submit(_carry_out, *arguments, priority=-rank, pure=False)] = run
        for future in _as_finished(client, pool, futures):
            _require_stored(future, futures[future])
            finished()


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


def _carry_out(reopen: Callable[[], Trial], project: Path, store_folder: Path, place: int, key: str) -> None:
    if not project.is_dir():
        raise UserError(f"a worker cannot see {project}: workers need the project on a shared disk")
    os.chdir(project)
    os.environ["FAIRTRIAL_STORE"] = str(store_folder)
    carry_out(list_runs(reopen())[place], key)


@contextmanager
def _workers() -> Iterator[tuple[Any, Pool | None]]:
    """A client, and the pool that keeps its workers alive unless they are the user's own."""
    if find_spec("distributed") is None or (os.environ.get("FAIRTRIAL_SLURM") and find_spec("dask_jobqueue") is None):
        raise UserError("workers need Dask: run `pip install -e '.[cluster]'` in fairtrial's checkout")
    if address := os.environ.get("FAIRTRIAL_SCHEDULER"):
        with _users_scheduler(address) as client:
            yield client, None
        return
    port = (slurm.setting("scheduler-options") or {}).get("port", 0)  # a firewall may open only one
    with (
        network.new_keys() as keys,
        network.scheduler(slurm.scheduler_host(), keys, port) as client,
        slurm.jobs(client.scheduler.address, keys) as launcher,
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
