"""The trained model that all arms of a seed start from, and the fine-tuning that they all get."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from torch import Tensor

from fairtrial.storage.digests import derive_seed
from fairtrial.studies.skewprune.networks import Kept, Network
from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.training.devices import device
from fairtrial.training.job import Job, load_weights, weights_of
from fairtrial.training.log import Log
from fairtrial.training.loop import Task, batches, fit
from fairtrial.training.pixels import Pixels, to_device
from fairtrial.training.result import Result
from fairtrial.training.settings import Schedule


def restore(job: Job[SkewPrune], weights: dict[str, np.ndarray], kept: Kept) -> Network:
    """A saved model: the stock architecture, cut to the kept units, with its weights."""
    network = Network(job.settings.network, len(job.data.classes), job.size, pretrained=False).prune(kept)
    load_weights(network, weights)
    return network.to(device())


class Base:
    def __init__(self, job: Job[SkewPrune]) -> None:
        self.job, self.settings = job, job.settings
        self.key = job.key("base", self.settings.base_inputs(), columns=self.settings.train.needs_groups)

    @cached_property
    def result(self) -> Result:
        def train() -> Result:
            self.job.seed_torch("network")
            network = Network(self.settings.network, len(self.job.data.classes), self.job.size).to(device())
            log = Log()
            fit(self.task(network, self.settings.train), self.settings.train, self.job.seed, log, "train")
            return self.finish(network, log)

        return self.job.once(self.key, train, weights=True)

    def network(self, kept: Kept | None = None) -> Network:
        """A new copy of the trained model, pruned to `kept`."""
        return restore(self.job, self.result.weights, {}).prune(kept or {})

    def tuned(self, kept: Kept) -> Result:
        """Arms that keep the same units share this result, so an arm that prunes nothing is the unpruned one."""

        def compute() -> Result:
            network, log = self.network(kept), Log()
            self.tune(network, log, "tune")
            return self.finish(network, log)

        own = [self.job.own, self.settings.attribute] if self.job.own else None
        inputs = (
            self.key,
            kept,
            self.settings.freeze_embedding,
            own,
            self.settings.schedule_inputs(self.settings.finetune),
        )
        key = self.job.key("tuned", *inputs, columns=bool(own) or self.settings.finetune.needs_groups)
        return self.job.once(key, compute, weights=self.job.keep)

    def tune(self, network: Network, log: Log, part: str, epochs: int | None = None) -> None:
        if self.settings.freeze_embedding:
            network.of_kind("patches")[0].source.requires_grad_(False)
        schedule = (
            self.settings.finetune if epochs is None else self.settings.finetune.model_copy(update={"epochs": epochs})
        )
        self.job.fit(self.task(network, schedule), schedule, derive_seed(self.job.seed, part), log, part)

    def finish(self, network: Network, log: Log) -> Result:
        scores = self.task(network, self.settings.finetune).predict(
            self.job.data.scored, self.settings.train.batch_size
        )
        return Result(scores, log, weights=weights_of(network, frozen_too=True), about={"kept": network.kept})

    def task(self, network: Network, schedule: Schedule) -> Task:
        pixels, data = self.pixels(network), self.job.data

        def forward(rows: np.ndarray, rng: np.random.Generator | None) -> Tensor:
            return network(pixels(rows, schedule.augment, rng))

        return Task(network, forward, data, self.job.groups, data.train, data.val, pixels=pixels)

    def pixels(self, network: Network) -> Pixels:
        return Pixels(self.job.data.images, self.job.size, network.statistics)

    def images(self, network: Network, rows: np.ndarray) -> Iterator[Tensor]:
        return map(self.pixels(network), batches(rows, self.settings.train.batch_size))

    def grouped_images(self, network: Network) -> Iterator[tuple[Tensor, Tensor]]:
        """Unaugmented training batches with their groups, without the cases whose group is unknown."""
        codes, train, pixels = self.job.groups.codes, self.job.data.train, self.pixels(network)
        for rows in batches(train[codes[train] >= 0], self.settings.scp.batch_size):
            yield pixels(rows), to_device(codes[rows])
