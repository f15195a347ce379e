"""Build any arm's model without data or pretrained weights, and time its training step."""

import time
from typing import Any

import numpy as np
import pandas as pd

from fairtrial import devices
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.studies.fairmoe.study import training_task
from fairtrial.studies.fedmme.clients import Federation
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.studies.skewprune.base import Base
from fairtrial.studies.skewprune.networks import Network
from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.text.files import Vectors
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.loop import Learner, Task
from fairtrial.training.plan import merge
from fairtrial.training.settings import Arm

TEXT_WIDTH = 768


def stand_in(settings: Arm, batch: int) -> Any:
    """The same work per image with random weights. Fair-MoE's paired towers keep theirs, which define their shape."""
    change: dict[str, Any] = {"train": {"batch": batch}, "own": None}
    if devices.device().type == "cpu":  # many CPUs only emulate bfloat16, and then one step takes minutes
        change["train"]["precision"] = "float32"
    if isinstance(settings, FairMoe):
        change["group_batch"] = max(2, settings.group_batch * batch // settings.train.batch)
        if settings.backbone.clip:
            change["backbone"] = {"pretrained": None, "checkpoint": None, "random": True}
    elif isinstance(settings, SkewPrune):
        change["network"] = {"pretrained": False} if settings.network.family == "vgg11" else {"weights": None}
    elif isinstance(settings, FedMme):
        change["backbone"] = {"weights": None}
        change["side"] = {"kind": "none" if settings.side.kind == "none" else "reports", "reporter": None}
    return type(settings).model_validate(merge(settings.model_dump(), change))


def noise(settings: Arm, count: int, side: int, groups: int = 2) -> Data:
    """Random training cases with the columns that an arm reads."""
    classes, rows = len(settings.prompts) if isinstance(settings, FairMoe) else 2, np.arange(count)
    columns = {"subject": rows, "split": "train", "label": rows // groups % classes, "image_hash": rows}
    cases = pd.DataFrame(columns | {"note": [f"note number {row}" for row in rows]})
    if settings.attribute:
        cases[settings.attribute] = (rows % groups).astype(str)
    images = np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)
    return Data(images, cases, list(map(str, range(classes))))


def untrained(settings: Any, data: Data) -> Task:
    job = Job(settings, 0, data, "rehearsal")
    job.seed_torch("run")
    if isinstance(settings, FairMoe):
        return training_task(job, Log())
    if isinstance(settings, SkewPrune):
        network = Network(settings.network, len(data.classes), job.size)
        return Base(job).task(network.to(devices.device()), settings.train)
    table = np.random.default_rng(0).standard_normal((len(data.cases), TEXT_WIDTH), np.float32)
    federation = Federation(job, {"noise": Vectors(table, np.arange(len(table)), [])})
    return federation.task(federation.model(), data.train, data.val)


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
