"""One run of the Fair-MoE study."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.studies.fairmoe import backbones, checks, mechanism, probes, workload
from fairtrial.studies.fairmoe.losses import Objective
from fairtrial.studies.fairmoe.model import Clip
from fairtrial.studies.fairmoe.settings import FairMoe
from fairtrial.training.job import Job, count_parameters, load_weights, weights_of
from fairtrial.training.log import Log
from fairtrial.training.loop import Task, trained_state
from fairtrial.training.result import Result, SavedModel
from fairtrial.training.study import Study


def run(job: Job[FairMoe]) -> Result:
    for warning in checks.unknown_activation(job.settings):
        print(f"warning: {warning}", file=sys.stderr)
    log = Log()
    about: dict[str, Any] = {"groups": len(job.groups.names), "unprojected": True, **_from_config(job.settings)}
    task = training_task(job, log)
    if job.settings.converges():
        probes.converge(task, job.settings.train, log)
    elif job.settings.objective != "zero_shot":
        job.fit(task, job.settings.train, job.seed, log, "train")

    scores = score(task, job)
    if isinstance(task.model, Clip):
        mechanism.log_routing(log, task.model, job.data, job.groups)
        about["idle_terms"] = mechanism.log_gradient_shares(log)
        about["idle_layers"] = mechanism.log_reach(log, task.model, job.data)
    trained = sum(parameter.numel() for parameter in task.model.parameters() if parameter.requires_grad)
    log.cost(parameters=count_parameters(task.model), trained_parameters=trained)
    return Result(
        scores,
        log,
        epoch_scores=np.stack(task.carried) if task.carried else None,
        weights=_weights(task.model, job.settings) if job.keep else {},
        about=about,
    )


def training_task(job: Job[FairMoe], log: Log) -> Task:
    settings, data, groups = job.settings, job.data, job.groups
    task = build(job, len(groups.names))
    if settings.objective != "contrastive":
        return task
    clip, rows = task.model, _training_rows(job, log)
    assert isinstance(clip, Clip)
    used = job.shuffled_groups() if settings.shuffle_groups else groups
    losses = Objective(clip, rows, used, job.rng("group batches"))

    def after_epoch(epoch: int, scores: np.ndarray) -> None:
        mechanism.log_epoch(log, clip, data, groups, epoch, scores)
        if settings.epoch_scores:
            task.carried.append(torch.from_numpy(score(task, job)))

    return replace(
        task,
        groups=used,
        rows=rows,
        losses=losses,
        pixels=None if clip.cached else clip.pixels,
        blocks=[*clip.image.blocks, *clip.text.blocks],
        before_epoch=lambda epoch: losses.restart(job.rng("group batches", epoch)),
        after_epoch=after_epoch,
        gradient_norms=True,
    )


def _weights(model: nn.Module, settings: FairMoe) -> dict[str, np.ndarray]:
    """All but a pretrained trunk's frozen part. A seed is no substitute: another torch may draw other numbers."""
    trained = trained_state(model)
    return {
        name: array
        for name, array in weights_of(model, frozen_too=True).items()
        if name in trained or ".trunk." not in name or settings.backbone.random
    }


def build(
    job: Job[FairMoe], groups: int, weights: dict[str, np.ndarray] | None = None, *, unprojected: bool = True
) -> Task:
    """The model, untrained or with saved weights, ready to score."""
    clip, data = Clip(job, groups), job.data
    if job.settings.objective != "contrastive":
        clip.requires_grad_(False).eval()
    probing = job.settings.objective == "linear_probe"
    model, forward = probes.linear_probe(clip, job, unprojected=unprojected) if probing else (clip, clip.classify)
    if weights:
        load_weights(model, weights)
    elif job.settings.backbone.frozen_trunk:
        clip.cache_trunks(job)
    return Task(model, forward, data, job.groups, data.train, data.val)


def score(task: Task, job: Job[FairMoe]) -> np.ndarray:
    job.seed_torch("scoring")  # random token dropping goes on at test time
    return task.predict(job.data.scored, job.settings.train.batch_size)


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


def predict(job: Job[FairMoe], model: SavedModel) -> Result:
    backbone = job.settings.backbone
    if backbone.checkpoint:
        said: dict[str, Any] = {name: model.card[name] for name in ("activation", "mean", "sd") if name in model.card}
        backbone = backbone.model_copy(update=said)
        job = replace(job, settings=job.settings.model_copy(update={"backbone": backbone}))
    task = build(job, model.card["groups"], model.weights, unprojected=model.card["unprojected"])
    return Result(score(task, job))


def _from_config(settings: FairMoe) -> dict[str, Any]:
    """A config beside a single file is no part of its checksum, so a model's card holds what it said."""
    if not settings.backbone.checkpoint:
        return {}
    activation = "quick_gelu" if backbones.quick_gelu(settings.backbone) else "gelu"
    normalisation = backbones.normalisation(settings.backbone)
    return {"activation": activation, "mean": list(normalisation.mean), "sd": list(normalisation.sd)}


def check(job: Job[FairMoe]) -> None:
    if job.settings.objective == "contrastive":
        _training_rows(job, Log())


STUDY = Study(
    "fairmoe",
    FairMoe,
    run,
    to_save_memory=checks.TO_SAVE_MEMORY,
    predict=predict,
    check=check,
    advice=checks.advice,
    model_inputs=checks.model_inputs,
    untrained=lambda job: training_task(job, Log()),
    workload=workload.cost_parts,
    step_shape=workload.step_shape,
    stand_in=workload.stand_in,
)
