"""One run of the classifier study."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.evaluation.statistics.thresholds import threshold_for_target, tuned_threshold
from fairtrial.models.revisions import at_revision, unpinned
from fairtrial.models.sources import origin
from fairtrial.storage.digests import derive_seed
from fairtrial.studies.classifier import heads, summed, workload
from fairtrial.studies.classifier.baselines import Dfr
from fairtrial.studies.classifier.model import Model, method_class, task_info
from fairtrial.studies.classifier.readability import log_readability
from fairtrial.studies.classifier.settings import Classifier
from fairtrial.training.job import Job, count_parameters, load_weights, weights_of
from fairtrial.training.log import Log
from fairtrial.training.loop import Task
from fairtrial.training.method import TaskInfo
from fairtrial.training.pixels import to_device
from fairtrial.training.result import Result, Tensors
from fairtrial.training.study import SavedModel, Study
from fairtrial.training.user_code import own_files

NEVER = 2.0  # a threshold that no score reaches, and that JSON can hold
FEATURE_BATCH = 1024  # cases that are scored at once where no image is loaded


def run(job: Job[Classifier]) -> Result:
    check(job)
    info, log = task_info(job), Log()
    with method_class(job.settings) as kind:
        model = Model(job, kind, info)
        scores, weights = summed.fit(job, log) if job.settings.method == "moments" else _fit(model, log)
        if used := model.backbone_used or job.settings.method == "moments":
            log_readability(model, log)
    about: dict[str, Any] = {
        "threshold": _threshold(job, scores),
        "groups": info.groups,
        "counts": info.counts.tolist(),
        "revision": revision(job.settings),
        "backbone_used": used,
        "backbone_lr": model.backbone_lr,
        "penalised": bool(model.penalty),
        "own_files": own_files() if job.settings.own_method else {},
    }
    if about["threshold"] is not None:
        log.mechanism(threshold=about["threshold"])
    return Result(scores, log, _predictions(scores, about), weights=weights, about=about)


def _fit(model: Model, log: Log) -> tuple[np.ndarray, Tensors]:
    job, scores = model.job, _scores(model, _train(model, log))
    if job.settings.solved and not isinstance(model.method, Dfr) and len(job.data.scored) == len(job.data.val):
        heads.install(model, heads.refitted(model))  # a final model, whose validation cases have done their job
    trained = sum(parameter.numel() for parameter in model.method.parameters() if parameter.requires_grad)
    log.cost(parameters_trained=trained, parameters_saved=count_parameters(model.method))
    return scores, weights_of(model.method, frozen_too=True) if job.keep else {}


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


def _threshold(job: Job[Classifier], scores: np.ndarray) -> float | None:
    if len(job.data.classes) > 2:
        return None
    wanted, val = job.settings.threshold, (scores[: len(job.data.val), 1], job.data.labels[job.data.val])
    if isinstance(wanted, dict):
        [(metric, target)] = wanted.items()
        return min(threshold_for_target(*val, metric, target), NEVER)
    return tuned_threshold(*val) if wanted == "tuned" else wanted


def _predictions(scores: np.ndarray, about: dict[str, Any]) -> np.ndarray | None:
    return None if about["threshold"] is None else (scores[:, 1] >= about["threshold"]).astype(np.int64)


def predict(job: Job[Classifier], saved: SavedModel) -> Result:
    card, settings = saved.card, job.settings
    if settings.own_method:
        _require_same_method(settings, card["own_files"])
    if settings.backbone:  # `main` may have moved since
        backbone = at_revision(settings.backbone, card["revision"])
        job = replace(job, settings=settings.model_copy(update={"backbone": backbone}))
    if settings.method == "moments":
        scores = summed.predict(job, saved.weights)
        return Result(scores, predictions=_predictions(scores, card))
    counts = to_device(np.array(card["counts"], np.float32))
    with method_class(settings) as kind:
        model = Model(job, kind, TaskInfo(job.data.classes, card["groups"], job.size, counts, settings.frozen))
        load_weights(model.method, saved.weights)
        scores = _scores(model, model.task())
    return Result(scores, predictions=_predictions(scores, card))


def _require_same_method(settings: Classifier, trained_with: dict[str, str]) -> None:
    """A model file brings no code. Its class comes from this project, if the files there are what trained it."""
    module, here = settings.method.partition(":")[0].replace(".", "/"), own_files()
    source = f"{module}/__init__.py" if f"{module}/__init__.py" in trained_with else f"{module}.py"
    for file in [source, *trained_with]:
        if file not in here or here[file] != trained_with.get(file):
            raise UserError(
                f"this model is a {settings.method}, and {file} {'has changed' if file in here else 'is not here'}. "
                "Run this in the model's project, with methods/ as it was in training"
            )


def check(job: Job[Classifier]) -> None:
    data, settings = job.data, job.settings
    if absent := [name for label, name in enumerate(data.classes) if label not in data.labels[data.train]]:
        raise UserError(f"no training case is of the class {absent[0]}")
    if len(data.classes) == 2 and not isinstance(settings.threshold, float) and len(set(data.labels[data.val])) < 2:
        raise UserError("the threshold is set on validation cases, which lack a class: enlarge their share")
    if settings.needs_groups() and len(set(job.groups.codes[data.train]) - {-1}) < 2:
        raise UserError(f"it needs training cases from two groups of {settings.attribute}")


def untrained(job: Job[Classifier]) -> Task:
    with method_class(job.settings) as kind:
        return Model(job, kind, task_info(job)).task()


def revision(settings: Classifier) -> str | None:
    return origin(settings.backbone).revision if settings.backbone else None


STUDY = Study(
    "classifier",
    Classifier,
    run,
    inputs=revision,
    to_save_memory="lower `train.batch_size` or `image_size`, or train fewer `blocks`",
    predict=predict,
    check=check,
    advice=lambda settings: unpinned(settings.backbone),
    untrained=untrained,
    workload=workload.pieces,
    stand_in=workload.stand_in,
)
