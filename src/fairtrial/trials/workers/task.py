"""What any worker does with one run."""

import os

from fairtrial.config.errors import UserError
from fairtrial.trials.external import external_result
from fairtrial.trials.runs import Run


def carry_out(run: Run, key: str) -> None:
    """`key` is what the stage takes the run's key to be."""
    if run.key != key:  # a process keeps the code, and the code's digest, that it first loaded
        raise UserError("a worker has other code or data than this stage: restart it from this project's folder")
    result = run.result()
    for test in () if run.final else run.trial.external:
        external_result(test, run, result)


def worker_count(name: str, otherwise: str = "") -> int:
    if not (value := os.environ[name]).isdecimal() or int(value) < 1:
        raise UserError(f"{name}={value}: give a whole number above 0{otherwise}")
    return int(value)
