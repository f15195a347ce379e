"""Fit a model's linear head exactly: a probe, the penalty of a head that the loop trains, and DFR's last layer."""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fairtrial.models.heads import Head, Regression, Sample, best_head, standardisation
from fairtrial.studies.classifier.baselines import BalanceCells, Dfr, Weighted
from fairtrial.studies.classifier.model import Model, StoredFeatures, cell_counts
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.pixels import to_device
from fairtrial.training.result import Result

CellWeights = Callable[[Tensor], Tensor]


def probe(model: Model, log: Log | None = None) -> Head:
    """The method's own weighting, or plain cross-entropy for a method that has none."""
    job, backbone = model.job, model.backbone
    assert isinstance(backbone, StoredFeatures)
    weigh = model.method.cell_weights if isinstance(model.method, Weighted) else Weighted.cell_weights

    def compute() -> Result:
        started, cost = time.perf_counter(), Log()
        train, val = (_sample(job, backbone.of(rows), rows, weigh) for rows in (job.data.train, job.data.val))
        head = _fitted(job, train, (train, val))
        weights = {"weight": head.weight.cpu().numpy(), "bias": head.bias.cpu().numpy()}
        cost.cost("probe", seconds=time.perf_counter() - started)
        return Result(np.empty(0), cost, weights=weights, about={"penalty": head.penalty})

    # Nothing here is random, so all seeds with this split share the fit.
    settings = job.settings
    weighting = weigh.__qualname__, None if weigh is Weighted.cell_weights else job.own
    key = job.key(backbone.encoder.key, weighting, settings.attribute, settings.penalty, seeded=False)
    stored = job.once(key, compute, weights=True)
    if log:
        log.extend(stored.log)
    return Head(to_device(stored.weights["weight"]), to_device(stored.weights["bias"]), stored.about["penalty"])


def refitted(model: Model) -> Head:
    """The probe with its chosen penalty, on the training and validation cases together."""
    job, backbone, rows = model.job, model.backbone, np.concatenate([model.job.data.train, model.job.data.val])
    assert isinstance(backbone, StoredFeatures) and isinstance(model.method, Weighted)
    sample = _sample(job, backbone.of(rows), rows, model.method.cell_weights)
    return Regression(sample, len(job.data.classes)).fit(probe(model).penalty)


@torch.no_grad()
def last_layer(model: Model) -> Head:
    """DFR, with weights in place of balanced subsamples, which would leave a small cohort a handful of cases."""
    job, method = model.job, model.method
    assert isinstance(method, Dfr)
    rows = np.concatenate([job.data.train, job.data.val])
    features = model.features(rows)
    mean, sd = standardisation(features)

    def sample(chosen: np.ndarray) -> Sample:
        inside = np.isin(rows, chosen)
        return _sample(job, (features[to_device(inside)] - mean) / sd, rows[inside], BalanceCells.cell_weights)

    train, val = job.data.train, job.data.val
    if method.cases == "train":
        head = _fitted(job, sample(train), (sample(train), sample(val)))
    else:
        first = _half(job, val)
        head = _fitted(job, sample(val), (sample(val[first]), sample(val[~first])))
    return head.unstandardised(mean, sd)


@torch.no_grad()
def install(model: Model, head: Head) -> None:
    model.method.head.weight.copy_(head.weight)
    model.method.head.bias.copy_(head.bias)


def _sample(job: Job, features: Tensor, rows: np.ndarray, weigh: CellWeights) -> Sample:
    labels, groups = to_device(job.data.labels[rows]), to_device(job.groups.codes[rows])
    target = job.data.target
    weights = target.cell_weights(weigh, cell_counts(job, rows))
    return Sample(features, labels, weights[target.cell_of(labels, groups)], target)


def _fitted(job: Job, sample: Sample, tuning: tuple[Sample, Sample]) -> Head:
    """`tuning` is what each penalty is fitted on, and what it is scored on."""
    classes, penalty = len(job.data.classes), job.settings.penalty
    if penalty is None:
        best = best_head(*tuning, classes)
        if tuning[0] is sample:
            return best
        penalty = best.penalty
    return Regression(sample, classes).fit(penalty)


def _half(job: Job, rows: np.ndarray) -> np.ndarray:
    """Which rows belong to every second subject, with the subjects in the order of their cells."""
    cases = job.data.cases.iloc[rows].assign(group=job.groups.codes[rows], draw=job.rng("half").random(len(rows)))
    subjects = cases.sort_values(["label", "group", "draw"])["subject"].unique()
    return cases["subject"].isin(subjects[::2]).to_numpy()
