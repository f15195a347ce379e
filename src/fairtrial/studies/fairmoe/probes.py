"""The linear probe: a logistic regression on the untuned image tower."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from fairtrial.models.heads import Regression, Sample, best_head, standardisation
from fairtrial.studies.fairmoe.model import Clip
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.training.devices import device, precision
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.loop import Task, batches, sampling_chances
from fairtrial.training.pixels import to_device
from fairtrial.training.settings import Schedule

PENALTY = 0.1  # where there are no validation cases to choose one on


class Probe(nn.Module):
    def __init__(self, clip: Clip, width: int, classes: int, features: Callable[[], Tensor]) -> None:
        super().__init__()
        self.clip, self.features = clip, features  # of every case
        # Unit-length features differ little between cases, so they are standardised first.
        self.head = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, classes)).to(device())

    def forward(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> Tensor:
        return self.head(self.features()[to_device(rows)])


def linear_probe(clip: Clip, job: Job[FairMoe], *, unprojected: bool) -> tuple[nn.Module, Callable[..., Tensor]]:
    """With `unprojected` it reads the features before the projection, which in paired towers is random."""
    width, head = clip.width, clip.image.head
    if unprojected and isinstance(head, nn.Sequential) and isinstance(head[-1], nn.Linear):
        width, head[-1] = head[-1].in_features, nn.Identity()

    @cache
    def features() -> Tensor:
        with torch.no_grad(), precision("float32"):
            parts = batches(np.arange(len(job.data.cases)), job.settings.train.batch_size)
            return torch.cat([clip.eval().images(rows).features for rows in parts])

    job.seed_torch("probe")
    probe = Probe(clip, width, len(job.data.classes), features)
    return probe, probe.forward


@torch.no_grad()
def converge(task: Task, schedule: Schedule, log: Log) -> None:
    """Fit the probe in place. `schedule` gives only the balance of its cases."""
    assert isinstance(task.model, Probe)
    features, started = task.model.features(), time.perf_counter()
    norm, linear = (dict(layer.state_dict()) for layer in task.model.eval().head)
    mean, sd = standardisation(features[to_device(task.rows)])
    norm["running_mean"].copy_(mean)
    norm["running_var"].copy_(sd.square())
    standardised = task.model.head[0](features)

    def sample(rows: np.ndarray) -> Sample:
        chances = sampling_chances(replace(task, rows=rows), schedule)
        weights = np.ones(len(rows)) if chances is None else chances
        return Sample(standardised[to_device(rows)], to_device(task.data.labels[rows]), to_device(weights))

    train, classes = sample(task.rows), len(task.data.classes)
    if len(task.held_out):
        head = best_head(train, sample(task.held_out), classes)
    else:
        head = Regression(train, classes).fit(PENALTY)
    linear["weight"].copy_(head.weight)
    linear["bias"].copy_(head.bias)
    log.mechanism(penalty=head.penalty)
    log.cost("train", seconds=time.perf_counter() - started)
