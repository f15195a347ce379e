"""Rehearse `gpu` and `paper` on a real or pretend GPU: whole runs of the true architectures, on a few small phantoms.

Weights are random and there is one epoch, so this shows that the arms run, and nothing of what they would find.
Of the arms that differ only in their data, groups or loss weights, one is run.
"""

import argparse
import os
import runpy
import time
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from timing import ROOT

from fairtrial.cohorts.cohort import Cohort
from fairtrial.cohorts.phantoms import generate
from fairtrial.cohorts.settings import Phantoms
from fairtrial.config import params
from fairtrial.config.merging import merge
from fairtrial.pipeline.validation import read_project
from fairtrial.project import step_costs
from fairtrial.storage import store
from fairtrial.storage.digests import digest
from fairtrial.training.job import Job
from fairtrial.training.settings import Arm
from fairtrial.trials.rows import blind

BATCH = 8
ONE_STEP = {"epochs": 1, "steps": 1, "batch_size": 4}
TINY: dict[str, dict[str, Any]] = {
    "fairmoe": {"image_size": 32, "group_batch_size": 2},
    "skewprune": {"image_size": 64, "finetune": {"epochs": 1, "precision": "float32"}, "fairprune": {"cases": 1}},
    "fedmme": {
        "image_size": 56,
        "partition": {"kind": "iid", "clients": 2, "min_cases": 2},
        "rounds": 1,
        "min_cell": 1,
    },
}
TINY["fedmme"] |= dict.fromkeys(("dafl", "dense", "fedisca"), ONE_STEP)


def shrunk(study: str, settings: Arm) -> Arm:
    values = merge(step_costs.stand_in(settings, BATCH).model_dump(), TINY[study])
    change = {"attribute": "tone", "train": {"epochs": 1, "precision": "float32", "select": "last"}}
    return type(settings).model_validate(merge(values, change))


def distinct_arms(profiles: list[str]) -> Iterator[tuple[str, str, Arm]]:
    """Each model with its trial's main arm, and every other kind of arm on the first model that has it."""
    seen = set()
    for profile in profiles:
        for (study, trial), (declared, arms) in read_project(
            params.load(ROOT / f"profiles/{profile}.yaml")
        ).trials.items():
            for planned in arms:
                settings = shrunk(study, next(iter(planned.candidates.values())))
                parts = {"objective", "experts", "method", "prune", "rule", "side", "vision", "class_weights"}
                if planned.arm in declared.train.save_weights:
                    parts |= {"backbone", "network"}
                if (key := digest(settings.model_dump(mode="json", include=parts))) not in seen:
                    seen.add(key)
                    yield study, f"{profile}: {study}.{trial} {planned.arm}", settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiles", nargs="*", default=["gpu", "paper"])
    parser.add_argument("--device", default="pretend", help="pretend, cuda or cuda:N")
    options = parser.parse_args()
    pretend = options.device == "pretend"
    os.environ |= {"FAIRTRIAL_DEVICE": "cpu" if pretend else options.device, "TQDM_DISABLE": "1"}
    pretend_gpu = runpy.run_path(str(ROOT / "tests/pretend_gpu.py"))["pretend_gpu"]
    toy_study = runpy.run_path(str(ROOT / "tests/toys.py"))["toy_study"]
    with store.temporary() as scratch:
        phantoms = Phantoms(subjects=20, cases_per_subject=1, image_size=64, split={"val": 0.3, "test": 0.25})
        generate(phantoms, scratch / "cohort")
        cohort = Cohort.read(scratch / "cohort")
        for study, name, settings in distinct_arms(options.profiles):
            started = time.perf_counter()
            with pretend_gpu() if pretend else nullcontext():
                result = toy_study(study, cohort).run(Job(settings, 0, blind(cohort), "rehearsal"))
            assert np.isfinite(result.scores).all(), name
            print(f"ok {name}: {time.perf_counter() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
