"""A Slurm job's worker: `python -m fairtrial.trials.workers.process ADDRESS`, with the options of `dask worker`."""

import os
import sys

from fairtrial.trials.workers.network import LOOPBACK

KEYS = "FAIRTRIAL_KEYS"  # the folder of this run's TLS keys


def options(address: str, given: list[str]) -> list[str]:
    """Dask keeps the last value of an option, so these hold whatever was given."""
    from distributed.comm import get_address_host
    from distributed.utils import get_ip

    keys = os.environ[KEYS]
    own = ["--protocol", "tls", "--tls-ca-file", f"{keys}/certificate.pem"]
    own += ["--tls-cert", f"{keys}/certificate.pem", "--tls-key", f"{keys}/key.pem"]
    # Runs in one process would share random numbers. The memory watchdog would count a memory-mapped cohort.
    own += ["--nthreads", "1", "--nworkers", "1", "--no-nanny", "--memory-limit", "0"]
    own += ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    if not any(option.startswith(("--host", "--interface", "--listen-address")) for option in given):
        own += ["--host", get_ip(get_address_host(address))]  # this node's address on the scheduler's network
    return [address, *given, *own]


if __name__ == "__main__":
    from distributed.cli import dask_worker

    dask_worker.main(options(sys.argv[1], sys.argv[2:]))
