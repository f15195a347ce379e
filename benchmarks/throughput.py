"""The training loop against a bare forward, backward and optimiser step on a resident batch, for `small`'s models."""

from dataclasses import replace

import numpy as np
import torch
from timing import ROOT, in_turns

from fairtrial.config import params
from fairtrial.pipeline.validation import read_project
from fairtrial.project import step_costs
from fairtrial.storage import store
from fairtrial.training import devices, pixels
from fairtrial.training.log import Log
from fairtrial.training.loop import fit, make_optimiser
from fairtrial.training.settings import Arm

ARMS = [("fairmoe", "odir", "fairmoe"), ("skewprune", "vgg", "unpruned")]
ARMS += [("fedmme", "blood", "fedmme"), ("fedmme", "rsna", "fedmme")]


def share(settings: Arm, side: int, steps: int | None = None, repeats: int = 3) -> float:
    arm = step_costs.stand_in(settings, settings.train.batch_size)
    steps = steps or (20 if hasattr(arm, "network") else 6)
    task = step_costs.untrained(arm, step_costs.noise(arm, steps * arm.train.batch_size, side))
    task = replace(task, after_epoch=None, gradient_norms=False)
    schedule, rows, rng = (
        arm.train.model_copy(update={"epochs": 1}),
        task.rows[: arm.train.batch_size],
        np.random.default_rng(0),
    )
    trained = [parameter for parameter in task.model.parameters() if parameter.requires_grad]
    load = pixels.Pixels.__call__
    resident = task.pixels(rows) if task.pixels else None
    clip = getattr(task.model, "cached", None)
    in_memory = {name: np.array(values) for name, values in (clip or {}).items()}

    def bare() -> None:
        pixels.Pixels.__call__ = lambda *_: resident
        task.model.cached = in_memory
        optimiser = make_optimiser(trained, schedule, steps)[0]
        for _ in range(steps):
            optimiser.zero_grad()
            with devices.precision(schedule.precision):
                terms = task.terms(rows, rng)
            torch.stack([term.float().mean() for term in terms.values()]).sum().backward()
            optimiser.step()
        devices.synchronise()
        pixels.Pixels.__call__, task.model.cached = load, clip

    task.model.train()
    fastest, ours = in_turns(repeats, bare, lambda: fit(task, schedule, 0, Log(), "train"))
    return fastest / ours


if __name__ == "__main__":
    project = read_project(params.load(ROOT / "profiles/small.yaml"))
    for study, name, arm in ARMS:
        trial, arms = project.trials[study, name]
        settings = next(one for one in arms if one.arm == arm).candidates[""]
        with store.temporary():
            found = share(settings, project.cohorts[trial.cohort].image_size)
        print(f"{study}.{name}: {found:.0%} of the bare step's images per second", flush=True)
