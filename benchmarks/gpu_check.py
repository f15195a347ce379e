"""Check CUDA against the CPU for each study, and time the paper-size models. It needs no network, DVC or weights.

With --device cpu both sides are the CPU: that tries this script and the architectures, and says nothing of a GPU.
"""

import argparse
import os
import runpy
import sys
import time

import numpy as np
import torch
from timing import ROOT

from fairtrial import devices, params, store
from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.merging import merge
from fairtrial.project import rehearsal
from fairtrial.project.validation import read_project
from fairtrial.training.data import Data
from fairtrial.training.loop import Learner
from fairtrial.training.runs import list_runs
from fairtrial.training.settings import Train

PAPER_ARMS = [("fairmoe", "b16", "fairmoe"), ("fairmoe", "l14", "fairmoe"), ("skewprune", "vgg11", "skewprune")]
PAPER_ARMS += [("skewprune", "vit_b16", "heads"), ("fedmme", "blood", "fedmme"), ("fedmme", "rsna", "fedmme")]
TOLERANCE = 1e-3
TOYS = runpy.run_path(str(ROOT / "tests/toys.py"))
ARMS, toy_study = TOYS["ARMS"], TOYS["toy_study"]


def use(device: str) -> None:
    os.environ["FAIRTRIAL_DEVICE"] = device
    devices.device.cache_clear()


def one_step(name: str, cohort: Cohort) -> np.ndarray:
    """The losses and gradients of one float32 step from the same start, without dropout."""
    settings, data = toy_study(name, cohort).kind(**ARMS[name]), Data.blind(cohort)
    learner = Learner(rehearsal.untrained(settings, data), settings.train)
    learner.task.model.eval()
    if name == "classifier":  # a head of zeros would pass no gradient on
        weight = learner.task.model.head.weight
        weight.data.copy_(torch.linspace(-0.1, 0.1, weight.numel()).view_as(weight))
    losses = learner.learn(learner.terms(data.train[:16], np.random.default_rng(0)))
    return torch.cat([losses, *(parameter.grad.flatten() for parameter in learner.trained)]).cpu().numpy()


def whole_runs(name: str, cohort: Cohort) -> int:
    """Runs in bfloat16, through pruning, mechanism and distillation. Any stray device or non-finite loss raises."""
    others = {
        "classifier": ["group_dro", "dfr", "adversarial"],
        "fairmoe": [],
        "skewprune": ["scp", "fairprune"],
        "fedmme": ["fedavg", "dafl", "dense", "fedisca"],
    }[name]
    arms = {
        "first": {},
        **(
            {"probe": {"mode": "probe", "train": {"augment": {"flip": "none", "rotate": 0}}}}
            if name == "classifier"
            else {}
        ),
        **{method: {"method": method} | ({"prune": []} if "prune" in name else {}) for method in others},
    }
    train = Train(seeds=[0], settings=merge(ARMS[name], {"train": {"precision": "bfloat16"}}), arms=arms)
    return len([run.result() for run in list_runs(toy_study(name, cohort), train, Data.blind(cohort))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    device, started, failed = parser.parse_args().device, time.perf_counter(), False
    if device != "cpu" and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device")
    with store.temporary() as scratch:
        generate(Phantoms(subjects=60, signal=5, split={"val": 0.25, "test": 0.25}), scratch / "cohort")
        cohort = Cohort.read(scratch / "cohort")
        for name in ARMS:
            use("cpu")
            expected = one_step(name, cohort)
            use(device)
            error = np.linalg.norm(one_step(name, cohort) - expected) / np.linalg.norm(expected)
            failed |= not error < TOLERANCE
            print(
                f"{name}: {device} differs from cpu by {error:.1e}; {whole_runs(name, cohort)} whole runs", flush=True
            )

        project = read_project(params.load(ROOT / "profiles/paper.yaml"))
        for study, trial, arm in PAPER_ARMS:
            settings = next(one for one in project.trials[study, trial][1] if one.arm == arm).candidates[""]
            batch = 2 if device == "cpu" else settings.train.batch
            own = rehearsal.stand_in(settings, batch)
            task = rehearsal.untrained(own, rehearsal.noise(own, max(batch, 8), 224))
            seconds = rehearsal.step_seconds(task, own, at_least=0 if device == "cpu" else 3)
            count = sum(parameter.numel() for parameter in task.model.parameters())
            peak = f", peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB" if device != "cpu" else ""
            print(
                f"{study}.{trial}: {count:,} parameters, batch {batch}, {batch / seconds:,.2f} images/s{peak}",
                flush=True,
            )
            del task
            if device != "cpu":
                torch.cuda.empty_cache()
                torch.cuda.reset_peak_memory_stats()
    print(f"{'FAILED' if failed else 'Passed'} on {devices.describe()} in {time.perf_counter() - started:.0f} s")
    sys.exit(failed)


if __name__ == "__main__":
    main()
