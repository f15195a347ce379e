"""Compute on as many threads as there are free cores.

The threads of one operation wait for each other. If one has to queue behind another program, all stand still, and
two threads are several times slower than one.
"""

import math
import os
import time
from dataclasses import dataclass

import psutil
import torch
from threadpoolctl import threadpool_limits

WINDOW = 0.5  # seconds over which the load is measured
TOLERATED = 0.4  # the share of a core that others may use, and it still counts as free


@dataclass(frozen=True)
class Usage:
    clock: float
    others: float  # CPU seconds that other processes have spent on the cores that this one may use
    cores: int

    @classmethod
    def now(cls) -> "Usage":
        each = dict(enumerate(psutil.cpu_times(percpu=True)))
        allowed = os.sched_getaffinity(0) & each.keys() if hasattr(os, "sched_getaffinity") else each
        busy = sum(each[core].user + each[core].system + getattr(each[core], "nice", 0) for core in allowed)
        return cls(time.monotonic(), busy - time.process_time(), len(allowed))


class Sharing:
    def __init__(self) -> None:
        self.last = Usage.now()
        self.asked_for = self.in_use = 0

    def most(self) -> int:
        """Torch's default, or what a program has set since."""
        if torch.get_num_threads() != self.in_use:
            self.asked_for = self.in_use = torch.get_num_threads()
        return self.asked_for

    def adapt(self) -> None:
        """Cheap enough for every step. A fixed count is left alone, as the last bits of a sum depend on it."""
        fixed = os.environ.get("OMP_NUM_THREADS") or torch.are_deterministic_algorithms_enabled()
        if fixed or time.monotonic() - self.last.clock < WINDOW:
            return
        before, self.last = self.last, Usage.now()
        taken = (self.last.others - before.others) / (self.last.clock - before.clock)
        count = max(1, min(self.most(), math.floor(self.last.cores - taken + TOLERATED)))
        if count != self.in_use:
            threadpool_limits(count, "blas")
            torch.set_num_threads(count)
            self.in_use = count


THREADS = Sharing()
