"""Hand a trial's missing runs to the workers that the environment asks for. They fill the store, and return nothing."""

import os
from collections.abc import Callable

from fairtrial.config.errors import UserError
from fairtrial.trials.runs import Run
from fairtrial.trials.trial import Trial
from fairtrial.trials.workers import cluster, local

VARIABLES = ("FAIRTRIAL_WORKERS", "FAIRTRIAL_SCHEDULER", "FAIRTRIAL_SLURM")


def on_cluster() -> bool:
    chosen = [name for name in VARIABLES if os.environ.get(name)]
    if len(chosen) > 1:
        raise UserError(f"set only one of {' and '.join(chosen)}")
    return chosen not in ([], ["FAIRTRIAL_WORKERS"])


def train(reopen: Callable[[], Trial], runs: list[Run], missing: list[int], finished: Callable[[], object]) -> None:
    """`missing` are places in `runs`. What no worker is worth starting for is left to the caller."""
    # Arm by arm, so that workers start on different seeds and seldom wait for work that another is doing.
    arms = [run.planned.id for run in runs]
    waiting = {place: runs[place] for place in sorted(missing, key=lambda place: arms.index(runs[place].planned.id))}
    if on_cluster():
        cluster.train(reopen, waiting, finished)
    else:
        local.train(reopen, waiting, finished)
