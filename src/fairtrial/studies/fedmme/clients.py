"""Local training. Each client is trained once per seed, and shared by every arm that needs it."""

import copy
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial

import numpy as np
import psutil
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairtrial.config.errors import UserError
from fairtrial.models.resnet import live_taps
from fairtrial.models.starting import statistics_for
from fairtrial.storage.digests import derive_seed, digest
from fairtrial.storage.text_files import Vectors
from fairtrial.studies.fedmme.model import CentredLinear, Fusion
from fairtrial.studies.fedmme.partition import partition
from fairtrial.studies.fedmme.settings import FedMme
from fairtrial.studies.fedmme.side import side_input, vectors_of
from fairtrial.training.devices import device
from fairtrial.training.job import Job, load_weights, weights_of
from fairtrial.training.log import Log
from fairtrial.training.loop import Task, sampling_chances
from fairtrial.training.pixels import IMAGENET, SYMMETRIC, Pixels, to_device
from fairtrial.training.result import Result, Tensors
from fairtrial.training.settings import Schedule

SCORING_BATCH = 32  # at least: a smaller batch spends its time on reading the weights


def text_digest(settings: FedMme, vectors: Mapping[str, Vectors]) -> str | None:
    """What an arm reads of the reports. An arm that reads none survives a change of reporter."""
    if not settings.side.from_text:
        return None
    made = vectors_of(settings.side, vectors)
    return digest(made.digest, made.made_by)


def upload_bytes(tensors: Tensors) -> int:
    return sum(array.nbytes for array in tensors.values())


def client_rows(job: Job[FedMme], rows: np.ndarray, index: int, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
    """A client's rows to train on; and, if an epoch is to be chosen, those of the subjects that it holds back."""
    held = np.zeros(len(rows), bool)
    if schedule.select != "last":
        subjects, names = job.data.cases["subject"].iloc[rows].factorize()
        count = max(1, round(job.settings.holdout * len(names)))
        held = job.rng("holdout", index).permutation(len(names))[subjects] < count
        if (~held).sum() < 2:
            raise UserError(f"client {index} has too few subjects to hold any back: raise partition.min_cases")
    return rows[~held], rows[held]


class Federation:
    def __init__(self, job: Job[FedMme], vectors: Mapping[str, Vectors]) -> None:
        self.job, self.settings, self.vectors = job, job.settings, vectors
        self.side = side_input(job, vectors)
        self._starts: dict[tuple[str, bool], Fusion] = {}
        start = job.settings.backbone.weights
        self.pixels = Pixels(job.data.images, job.size, statistics_for(start, IMAGENET if start else SYMMETRIC))

    @cached_property
    def shares(self) -> list[np.ndarray]:
        return partition(self.job.data, self.settings.partition, self.job.rng("partition"))

    @cached_property
    def class_weights(self) -> np.ndarray:
        """n / (C n_c), with one added to each count."""
        data = self.job.data
        counts = np.bincount(data.labels[data.train], minlength=len(data.classes)) + 1
        return (counts.mean() / counts).astype(np.float32)

    def model(self, weights: Tensors | None = None, start: str = "network") -> Fusion:
        """All clients of a seed start alike: the average of unrelated starts would be a straw man."""
        # Drawing a network's random weights takes as long as ten of a small client's steps, so it is done once.
        if (key := (start, not weights)) not in self._starts:
            self.job.seed_torch(start)
            side_width = self.side.table.shape[1] if self.side else 0
            self._starts[key] = Fusion(self.settings, len(self.job.data.classes), side_width, pretrained=not weights)
        model = copy.deepcopy(self._starts[key])
        if weights:
            load_weights(model, weights)
        return model.to(device())

    def clients(self, *, weights: bool) -> list[Result]:
        return [self.client(index, weights=weights) for index in range(len(self.shares))]

    def client(self, index: int, *, weights: bool) -> Result:
        reports = text_digest(self.settings, self.vectors)
        key = self.job.key("client", index, self.settings.client_inputs(), reports, self.job.own)
        # The baselines need the vision-only clients' weights, so those are always stored.
        return self.job.once(key, lambda: self._train_client(index), weights=weights or not self.side)

    def _train_client(self, index: int) -> Result:
        model, log, part = self.model(), Log(), f"client {index}"
        with _peak_memory() as peak:
            self.train_locally(model, index, self.settings.train, log, part)
        result = self.finish(model, log)
        log.cost(part, peak_memory_bytes=peak[0], upload_bytes=upload_bytes(result.weights))
        return result

    def train_locally(self, model: Fusion, index: int, schedule: Schedule, log: Log, part: str) -> None:
        task = self.task(model, *client_rows(self.job, self.shares[index], index, schedule))
        self.fit(task, schedule, derive_seed(self.job.seed, part), log, part)

    def fit(self, task: Task, schedule: Schedule, seed: int, log: Log, part: str) -> None:
        vision, reduce = task.model.vision, task.model.reduce
        if isinstance(reduce, CentredLinear) and self.side:
            reduce.centre.copy_(to_device(self.side.mean(task.rows, sampling_chances(task, schedule))))
        shortcut = partial(live_taps, vision, self.job.size) if isinstance(vision, nn.Module) else nullcontext
        self.job.fit(task, schedule, seed, log, part, shortcut)

    def task(self, model: Fusion, rows: np.ndarray, held_out: np.ndarray) -> Task:
        def forward(batch: np.ndarray, rng: np.random.Generator | None) -> Tensor:
            images = self.pixels(batch, self.settings.train.augment, rng) if self.settings.vision else None
            return model(images, to_device(self.side[batch]) if self.side else None)

        def weighted(batch: np.ndarray, rng: np.random.Generator) -> dict[str, Tensor]:
            labels = self.job.data.labels[batch]
            losses = F.cross_entropy(forward(batch, rng).float(), to_device(labels), reduction="none")
            weights = self.class_weights[labels]
            return {"loss": losses * to_device(weights / weights.mean())}

        pixels = self.pixels if self.settings.vision else None
        losses = weighted if self.settings.class_weights == "pooled" else None
        return Task(model, forward, self.job.data, self.job.groups, rows, held_out, losses, pixels)

    def finish(self, model: Fusion, log: Log) -> Result:
        scored = self.job.data.scored
        scores = self.task(model, scored[:0], scored[:0]).predict(
            scored, max(self.settings.train.batch_size, SCORING_BATCH)
        )
        return Result(scores, log, weights=weights_of(model))


@contextmanager
def _peak_memory() -> Iterator[list[int]]:
    """Peak bytes allocated on a GPU; on a CPU, the whole process's resident size, sampled."""
    if device().type == "cuda":
        torch.cuda.reset_peak_memory_stats(device())
        peak = [0]
        yield peak
        peak[0] = torch.cuda.max_memory_allocated(device())
        return
    process, done = psutil.Process(), threading.Event()
    peak = [process.memory_info().rss]

    def sample() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
