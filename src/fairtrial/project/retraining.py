"""Train an arm again, after a change that no key can see: `fairtrial retrain`."""

import subprocess

from fairtrial.config import layout
from fairtrial.config.errors import UserError
from fairtrial.config.settings import suggest
from fairtrial.pipeline.validation import open_project
from fairtrial.storage.run_records import every_run
from fairtrial.training.result import forget


def train_again(trial: str, arms: list[str]) -> None:
    project = open_project()
    project.require_no_problems()
    known = {"/".join(name): settings.train.arms for name, (settings, _) in project.trials.items()}
    if trial not in known:
        raise UserError(f"the params have no trial '{trial}' ({suggest(trial, known)})")
    if unknown := [arm for arm in arms if arm not in known[trial]]:
        raise UserError(f"{trial} has no arm '{unknown[0]}' ({suggest(unknown[0], known[trial])})")

    stage, before = "train_" + trial.replace("/", "@"), _keys(trial, arms)
    _repro("--force", "--single-item", "resolve")
    _repro(stage)
    # A run whose key has changed was trained just now. Without earlier outputs, any may have come from the store.
    for key in before & _keys(trial, arms) if before else _keys(trial, arms):
        forget(key)
    _repro("--force", "--downstream", stage)


def _keys(trial: str, arms: list[str]) -> set[str]:
    """As the trial's outputs name them."""
    if not (layout.RUNS / trial / "runs.json").exists():
        return set()
    return {run["key"] for run in every_run(layout.RUNS / trial) if run["arm"] in arms or not arms}


def _repro(*arguments: str) -> None:
    if status := subprocess.run(["dvc", "repro", *arguments]).returncode:
        raise SystemExit(status)
