"""Released ways to start workers from a program."""

import os
import weakref
from contextlib import ExitStack
from typing import Any

from fairtrial import stage
from fairtrial.training.workers import local, network, slurm


def dask_setup(worker: object) -> None:
    stage.die_with(os.getppid())


def slurm_cluster() -> Any:
    """A cluster of dask-jobqueue's that adapts to its work."""
    held = ExitStack()
    keys, jobs = held.enter_context(network.new_keys()), local.worker_count("FAIRTRIAL_SLURM")
    options = network.scheduler_options(slurm.scheduler_host()) | {"interface": None}
    cluster = slurm.jobqueue().SLURMCluster(
        protocol="tls://", security=network.security(keys), scheduler_options=options, **slurm.job_options(keys)
    )
    weakref.finalize(cluster, held.close)
    cluster.adapt(minimum_jobs=0, maximum_jobs=jobs, target_duration="1s")
    return cluster
