"""Build any arm's model on noise, and time its training step."""

import time
from typing import Any

import numpy as np
import pandas as pd

from fairtrial import devices
from fairtrial.errors import UserError
from fairtrial.merging import merge
from fairtrial.studies import registry
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.loop import Learner, Task
from fairtrial.training.settings import Arm


def stand_in(settings: Arm, batch: int) -> Any:
    """The same work per image, with random weights wherever those will do."""
    change: dict[str, Any] = {"train": {"batch": batch}, "own": None}
    if devices.device().type == "cpu":  # many CPUs only emulate bfloat16, and then one step takes minutes
        change["train"]["precision"] = "float32"
    change = merge(change, registry.study_of(settings).stand_in(settings, batch))
    return type(settings).model_validate(merge(settings.model_dump(), change))


def noise(settings: Arm, count: int, side: int, groups: int = 2) -> Data:
    """Random training cases with the columns that an arm reads."""
    classes, rows = settings.class_count() or 2, np.arange(count)
    columns = {"subject": rows, "split": "train", "label": rows // groups % classes, "image_hash": rows}
    cases = pd.DataFrame(columns | {"note": [f"note number {row}" for row in rows]})
    if settings.attribute:
        cases[settings.attribute] = (rows % groups).astype(str)
    images = np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)
    return Data(images, cases, list(map(str, range(classes))))


def noise_like(settings: Arm, data: Data, side: int) -> Data:
    """Two training cases of each of a cohort's cells, with random images."""
    cases = data.cases.iloc[data.train].groupby(["label", *filter(None, [settings.attribute])]).head(2)
    images = np.random.default_rng(0).integers(256, size=(len(cases), side, side, 3), dtype=np.uint8)
    return Data(images, cases.reset_index(drop=True), data.classes)


def untrained(settings: Arm, data: Data) -> Task:
    job, study = Job(settings, 0, data, "rehearsal"), registry.study_of(settings)
    if study.untrained is None:
        raise UserError(f"the study {study.name} cannot build a model without running it")
    job.seed_torch("run")
    return study.untrained(job)


def step_seconds(task: Task, settings: Arm, *, at_least: float = 1.0) -> float:
    """The mean time of a training step, after one to warm up."""
    learner, rng, rows = Learner(task, settings.train), np.random.default_rng(0), task.rows[: settings.train.batch]
    task.model.train()
    learner.learn(learner.terms(rows, rng))
    devices.synchronise()
    started, steps = time.perf_counter(), 0
    while not steps or time.perf_counter() - started < at_least:
        learner.learn(learner.terms(rows, rng))
        steps += 1
    devices.synchronise()
    return (time.perf_counter() - started) / steps
