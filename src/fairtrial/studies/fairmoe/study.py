"""One run of the Fair-MoE study."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fairtrial.devices import device
from fairtrial.errors import UserError
from fairtrial.studies.fairmoe import mechanism
from fairtrial.studies.fairmoe.losses import Objective
from fairtrial.studies.fairmoe.model import Clip
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.training.data import Data, Groups
from fairtrial.training.executor import Study
from fairtrial.training.job import Job, count_parameters, weights_of
from fairtrial.training.log import Log
from fairtrial.training.loop import Task, batches, fit
from fairtrial.training.pixels import to_device
from fairtrial.training.result import Result


def run(job: Job[FairMoe]) -> Result:
    settings, data, groups, log = job.settings, job.data, job.groups, Log()
    task = build(job, len(groups.names))
    epoch_scores: list[np.ndarray] = []
    clip = task.model if isinstance(task.model, Clip) else None
    if clip and settings.objective == "contrastive":
        rows = _training_rows(job, log)
        used = shuffled(groups, data, job.rng("groups")) if settings.shuffle_groups else groups

        def after_epoch(epoch: int, scores: np.ndarray) -> None:
            with torch.random.fork_rng():  # looking on must not shift the training's random numbers
                mechanism.log_epoch(log, clip, data, groups, epoch, scores)
                if settings.epoch_scores:
                    epoch_scores.append(score(task, job))

        losses = Objective(clip, rows, used, job.rng("group batches"))
        task = replace(task, groups=used, rows=rows, losses=losses, after_epoch=after_epoch, gradient_norms=True)
    if settings.objective != "zero_shot":
        fit(task, settings.train, job.seed, log, "train")

    scores = score(task, job)
    if clip:
        mechanism.log_routing(log, clip, data, groups)
    trained = sum(parameter.numel() for parameter in task.model.parameters() if parameter.requires_grad)
    log.cost(parameters=count_parameters(task.model), trained_parameters=trained)
    return Result(
        scores,
        log,
        epoch_scores=np.stack(epoch_scores) if epoch_scores else None,
        weights=weights_of(task.model) if job.keep else {},
        about={"groups": len(groups.names)},
    )


def build(job: Job[FairMoe], groups: int) -> Task:
    """The untrained model, ready to score."""
    clip, data = Clip(job, groups), job.data
    if job.settings.objective != "contrastive":
        clip.requires_grad_(False).eval()
    model, forward = _probe(clip, job) if job.settings.objective == "linear_probe" else (clip, clip.classify)
    return Task(model, forward, data, job.groups, data.train, data.val)


def score(task: Task, job: Job[FairMoe]) -> np.ndarray:
    job.seed_torch("scoring")  # random token dropping goes on at test time
    return task.predict(job.data.scored, job.settings.train.batch)


def shuffled(groups: Groups, data: Data, rng: np.random.Generator) -> Groups:
    """The groups dealt anew to the training subjects: the same sizes, and no information."""
    _, first, subject = np.unique(data.cases["subject"].to_numpy()[data.train], return_index=True, return_inverse=True)
    codes = groups.codes.copy()
    codes[data.train] = rng.permutation(codes[data.train][first])[subject]
    return Groups(codes, groups.names)


def _training_rows(job: Job[FairMoe], log: Log) -> np.ndarray:
    """The training cases that have a text to pair with. What is left out or absent is counted."""
    data, groups, rows = job.data, job.groups, job.data.train
    if job.settings.text == "notes":
        rows = rows[(data.cases["note"].iloc[rows].str.strip() != "").to_numpy()]
        if len(rows) < 2:
            raise UserError("the training cases have no notes: supply some, or set `text: prompts`")
    log.mechanism(empty_notes=len(data.train) - len(rows))
    counts = np.bincount(groups.codes[rows] + 1, minlength=len(groups.names) + 1)
    if job.settings.needs_groups() and not counts[1:].any():
        raise UserError(f"no training case has a known {job.settings.attribute}")
    if job.settings.attribute:
        for name, count in zip(["unknown", *groups.names], counts, strict=True):
            log.mechanism(group=name, training_cases=count)
    return rows


def _probe(clip: Clip, job: Job[FairMoe]) -> tuple[nn.Module, Callable[..., torch.Tensor]]:
    """A linear layer on the untuned image features."""
    with torch.no_grad():
        parts = batches(np.arange(len(job.data.cases)), job.settings.train.batch)
        features = torch.cat([clip.images(rows).features for rows in parts])
    job.seed_torch("probe")
    # Unit-length features differ little between cases, so they are standardised first.
    head = nn.Sequential(nn.BatchNorm1d(clip.width, affine=False), nn.Linear(clip.width, len(job.data.classes)))
    model = nn.ModuleDict({"clip": clip, "head": head.to(device())})
    return model, lambda rows, rng: head(features[to_device(rows)])


STUDY = Study("fairmoe", FairMoe, run)
