"""This machine's cores, and the processes that use them."""

import os
import threading
import time

# The last bits of a sum depend on the number of threads that share it. So that number never follows the machine.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def cores() -> int:
    """Those that this process may use, within a container's quota or a Slurm job too."""
    import joblib

    return joblib.cpu_count()


def image_threads() -> int:
    """For work on many images whose result does not depend on the number of threads. Each holds images in memory."""
    return min(os.cpu_count() or 1, 16)


def die_with(parent: int) -> None:
    """A killed process leaves its children running, which could write old results over those of the next one."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
