"""Build any arm's model on noise, and time its training step."""

import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from fairtrial.cohorts.cohort import no_images
from fairtrial.config.errors import UserError
from fairtrial.config.merging import merge
from fairtrial.training import devices
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.loop import Learner, Task
from fairtrial.training.settings import Arm
from fairtrial.trials.rows import features_of
from fairtrial.trials.trial import study_of


def stand_in(settings: Arm, batch: int) -> Any:
    """The same work per image, with random weights wherever those will do."""
    change: dict[str, Any] = {"train": {"batch_size": batch}, "own": None}
    if devices.device().type == "cpu" and not devices.has_bfloat16():  # emulated, one step can take minutes
        change["train"]["precision"] = "float32"
    change = merge(change, study_of(type(settings)).stand_in(settings, batch))
    return type(settings).model_validate(merge(settings.model_dump(), change))


def noise(settings: Arm, count: int, side: int, groups: int = 2) -> Data:
    """Random training cases with the columns that an arm reads."""
    classes, rows = settings.class_count() or 2, np.arange(count)
    columns = {"subject": rows, "split": "train", "label": rows // groups % classes, "image_hash": rows.astype(str)}
    cases = pd.DataFrame(columns | {"note": [f"note number {row}" for row in rows]})
    if settings.attribute:
        cases[settings.attribute] = (rows % groups).astype(str)
    return _with_noise(settings, cases, list(map(str, range(classes))), side)


def noise_like(settings: Arm, data: Data, side: int) -> Data:
    """Two training cases of each of a cohort's cells, with random inputs."""
    cases = data.cases.iloc[data.train].groupby(["label", *filter(None, [settings.attribute])]).head(2)
    return _with_noise(settings, cases.reset_index(drop=True), data.classes, side, data.task)


def _with_noise(settings: Arm, cases: pd.DataFrame, classes: list[str], side: int, task: str = "classes") -> Data:
    """For an arm that reads given features, `side` is their width."""
    rng = np.random.default_rng(0)
    if features_of(settings):
        return Data(no_images(len(cases)), cases, classes, rng.standard_normal((len(cases), side), np.float32), task)
    return Data(rng.integers(256, size=(len(cases), side, side, 3), dtype=np.uint8), cases, classes, task=task)


def untrained(settings: Arm, data: Data) -> Task:
    job, study = Job(settings, 0, data, "rehearsal"), study_of(type(settings))
    if study.untrained is None:
        raise UserError(f"the study {study.name} cannot build a model without running it")
    job.seed_torch("run")
    with redirect_stdout(None):  # what is stored of the noise is no news
        return study.untrained(job)


def step_seconds(task: Task, settings: Arm, *, at_least: float = 1.0) -> float:
    """The mean time of a training step, after one to warm up."""
    learner, rng, rows = Learner(task, settings.train), np.random.default_rng(0), task.rows[: settings.train.batch_size]
    task.model.train()
    learner.learn(learner.terms(rows, rng))
    devices.synchronise()
    started, steps = time.perf_counter(), 0
    while not steps or time.perf_counter() - started < at_least:
        learner.learn(learner.terms(rows, rng))
        steps += 1
    devices.synchronise()
    return (time.perf_counter() - started) / steps


def step_operations(task: Task, settings: Arm) -> int:
    """The floating-point operations of a training step's convolutions and matrix products."""
    learner, rows = Learner(task, settings.train), task.rows[: settings.train.batch_size]
    task.model.train()
    # The counter cannot see into the CPU's fused attention.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        sum(learner.terms(rows, np.random.default_rng(0)).values(), torch.zeros(())).backward()
    return counter.get_total_flops()


@dataclass(frozen=True)
class Footprint:
    """The bytes that training holds, without a library's own workspace."""

    fixed: float  # weights, gradients and the optimiser's state
    per_image: float  # activations that are kept for the backward pass

    def at(self, images: int) -> float:
        return self.fixed + images * self.per_image


def footprint(task: Task, settings: Arm) -> Footprint:
    learner, rows = Learner(task, settings.train), task.rows[: settings.train.batch_size]
    weights = {parameter.untyped_storage().data_ptr(): parameter.nbytes for parameter in task.model.parameters()}
    kept: dict[int, int] = {}  # by address: many layers keep the same tensor

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    task.model.train()
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        learner.terms(rows, np.random.default_rng(0))
    copies = 2 if settings.train.optimizer == "sgd" else 3
    fixed = sum(weights.values()) + copies * sum(parameter.nbytes for parameter in learner.trained)
    return Footprint(fixed, sum(size for address, size in kept.items() if address not in weights) / len(rows))
