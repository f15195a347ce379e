"""One run of the classifier study."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.models.checks import of_encoder, unpinned
from fairtrial.models.sources import origin
from fairtrial.storage.digests import derive_seed
from fairtrial.studies.classifier import checks, heads, summed, workload
from fairtrial.studies.classifier.baselines import Dfr
from fairtrial.studies.classifier.model import Model, StoredFeatures, method_class, task_info
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.loop import Task
from fairtrial.training.method import TaskInfo
from fairtrial.training.pixels import to_device
from fairtrial.training.result import Result, SavedModel, Tensors
from fairtrial.training.study import Study

FEATURE_BATCH = 1024  # cases that are scored at once where no image is loaded


def run(job: Job[Classifier]) -> Result:
    check(job)
    info, log = task_info(job), Log()
    with method_class(job.settings) as kind:
        model = Model(job, kind, info)
        scores, weights = summed.fit(job, log) if job.settings.method == "moments" else _fit(model, log)
        used = model.backbone_used or job.settings.method == "moments"
        sample = _store_sample(model) if used else None
    about: dict[str, Any] = {
        "groups": info.groups,
        "counts": info.counts.tolist(),
        "task": info.kind,
        "revision": _revision(job.settings),
        "backbone_used": used,
        "backbone_lr": model.backbone_lr,
        "penalised": bool(model.penalty),
        "encoders": [model.backbone.encoder.key]
        if isinstance(model.backbone, StoredFeatures) and job.settings.backbone
        else [],
        "sampled_features": sample,
    }
    return Result(scores, log, weights=weights, about=about)


def _fit(model: Model, log: Log) -> tuple[np.ndarray, Tensors]:
    job, scores = model.job, _scores(model, _train(model, log))
    if job.settings.solved and not isinstance(model.method, Dfr) and len(job.data.scored) == len(job.data.val):
        heads.install(model, heads.refitted(model))  # a final model, whose validation cases have done their job
    trained = sum(parameter.numel() for parameter in model.method.parameters() if parameter.requires_grad)
    log.cost(parameters_trained=trained, parameters_saved=model.parameters_saved())
    return scores, model.weights() if job.keep else {}


def _train(model: Model, log: Log) -> Task:
    job, settings, task = model.job, model.settings, model.task()
    retrains_head = isinstance(model.method, Dfr)
    head = getattr(model.method, "head", None)
    if settings.solved and not retrains_head:
        heads.install(model, fitted := heads.probe(model, log))
        log.mechanism(penalty=fitted.penalty)
    elif not settings.solved:
        # A head that reads the fixed features gets the penalty of the exact probe, or it would overfit them.
        if settings.frozen and isinstance(head, nn.Linear) and head.in_features == getattr(model.backbone, "width", 0):
            model.penalty = heads.probe(model, log).penalty if settings.penalty is None else settings.penalty
            log.mechanism(penalty=model.penalty)
        job.fit(task, settings.train, derive_seed(job.seed, "train"), log, "train")
    if retrains_head:
        started = time.perf_counter()
        heads.install(model, fitted := heads.last_layer(model))
        log.cost("last layer", seconds=time.perf_counter() - started)
        log.mechanism("last layer", penalty=fitted.penalty)
    return task


def _scores(model: Model, task: Task) -> np.ndarray:
    model.job.seed_torch("scoring")
    return task.predict(model.job.data.scored, model.settings.train.batch_size if model.pixels else FEATURE_BATCH)


def _revision(settings: Classifier) -> str | None:
    return origin(settings.backbone).revision if settings.backbone else None


def _store_sample(model: Model) -> str:
    """Some cases' features, from which the trial learns how well each attribute can be read. Returns their key."""
    job = model.job

    def compute() -> Result:
        train, val = (model.features(rows).cpu().numpy() for rows in job.data.sample)
        return Result(np.empty(0), weights={"train": train, "val": val})

    if isinstance(model.backbone, StoredFeatures):  # the same for every arm and seed on these rows
        key = job.key("sample", model.backbone.encoder.key, seeded=False, columns=False)
    else:
        key = job.key("sample", job.settings.trained_on(), job.own, _revision(job.settings))
    job.once(key, compute, weights=True)
    return key


def predict(job: Job[Classifier], saved: SavedModel) -> Result:
    card, settings = saved.card, job.settings
    if settings.backbone:
        job = replace(
            job, settings=settings.model_copy(update={"backbone": settings.backbone.at_revision(card["revision"])})
        )
    if settings.method == "moments":
        return Result(summed.predict(job, saved.weights))
    counts = to_device(np.array(card["counts"], np.float32))
    with method_class(settings) as kind:
        info = TaskInfo(job.data.classes, card["groups"], job.size, counts, settings.frozen, job.data.task)
        model = Model(job, kind, info)
        model.load(saved.weights)
        return Result(_scores(model, model.task()))


def check(job: Job[Classifier]) -> None:
    data, settings = job.data, job.settings
    if absent := data.target.unseen(data.labels[data.train]):
        raise UserError(f"no training case is of the class {absent[0]}")
    if settings.needs_groups() and len(set(job.groups.codes[data.train]) - {-1}) < 2:
        raise UserError(f"it needs training cases from two groups of {settings.attribute}")


def untrained(job: Job[Classifier]) -> Task:
    with method_class(job.settings) as kind:
        return Model(job, kind, task_info(job)).task()


STUDY = Study(
    "classifier",
    Classifier,
    run,
    to_save_memory=checks.TO_SAVE_MEMORY,
    predict=predict,
    check=check,
    model_inputs=lambda settings, size: of_encoder(settings.backbone, size),
    advice=lambda settings: unpinned(settings.backbone),
    untrained=untrained,
    workload=workload.cost_parts,
    stand_in=workload.stand_in,
)
