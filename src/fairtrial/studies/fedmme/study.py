"""One run of the FedMME study."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from torch import nn

from fairtrial.config.errors import UserError
from fairtrial.models.checks import unpinned
from fairtrial.models.heads import probe
from fairtrial.models.image_encoder import ImageEncoder
from fairtrial.models.sources import origin
from fairtrial.storage.text_files import Vectors
from fairtrial.studies.fedmme import checks, combine, distil, linear, workload
from fairtrial.studies.fedmme.clients import Federation, client_rows, upload_bytes
from fairtrial.studies.fedmme.partition import partition
from fairtrial.studies.fedmme.settings import ON_FEATURES, FedMme
from fairtrial.studies.fedmme.side import side_encoder, vectors_of
from fairtrial.studies.fedmme.synthesis import Teacher
from fairtrial.training import criteria
from fairtrial.training.devices import device, out_of_memory
from fairtrial.training.job import Job, weights_of
from fairtrial.training.log import Log
from fairtrial.training.loop import Task
from fairtrial.training.pixels import Pixels
from fairtrial.training.result import Result, SavedModel
from fairtrial.training.study import Study

PROBE_CASES = 5000
TEXT_WIDTH = 768  # of the noise that stands in for reports


def study(vectors: Mapping[str, Vectors]) -> Study[FedMme]:
    """The study, given each reporter's vectors for the cohort."""
    return Study(
        "fedmme",
        FedMme,
        partial(run, vectors=vectors),
        to_save_memory=checks.TO_SAVE_MEMORY,
        with_text=study,
        predict=partial(predict, vectors=vectors),
        check=check,
        model_inputs=checks.model_inputs,
        advice=lambda settings: unpinned(settings.image_encoder),
        untrained=untrained,
        workload=workload.cost_parts,
        step_shape=workload.step_shape,
        stand_in=workload.stand_in,
    )


def run(job: Job[FedMme], vectors: Mapping[str, Vectors]) -> Result:
    check_validation(job)
    federation, log = Federation(job, vectors), Log()
    result = METHODS[job.settings.method](federation, log)
    if job.settings.frozen:
        result.about |= {"revision": origin(job.settings.frozen).revision, "encoders": [linear.encoder(job).key]}
    if job.settings.side.kind == "image_encoder":
        result.about["encoders"] = [*result.about.get("encoders", []), side_encoder(job).key]
    if job.settings.has_clients():
        _log_partition(federation, log)
        result.about["owners"] = _owners(federation)
    if job.settings.side.from_text:
        result.about["text"] = vectors_of(job.settings.side, vectors).made_by
    if job.settings.side.kind in ("reports", "image_encoder") and len(job.data.val):
        _log_side_probe(federation, log)
    return replace(result, log=log)


def predict(job: Job[FedMme], model: SavedModel, vectors: Mapping[str, Vectors]) -> Result:
    if job.settings.method == "majority":
        return Result(np.tile(model.weights["shares"], (len(job.data.scored), 1)))
    if job.settings.method in ON_FEATURES:
        settings = job.settings
        if settings.frozen:
            settings = settings.model_copy(update={"model": settings.frozen.at_revision(model.card["revision"])})
        federation = Federation(replace(job, settings=settings), vectors)
        return linear.predict(federation, model.weights, has_attribute=bool(model.card["settings"]["attribute"]))
    federation = Federation(job, vectors)
    if job.settings.method != "vote":
        return federation.finish(federation.model(model.weights), Log())
    voters = (federation.model(own) for own in combine.members(model.weights))
    scores = np.stack([federation.finish(voter, Log()).scores for voter in voters])
    return Result(scores.mean(0), predictions=combine.vote(scores) if job.settings.vote == "hard" else None)


def check_validation(job: Job[FedMme]) -> None:
    if job.settings.method in ON_FEATURES and job.settings.method != "moments" and not len(job.data.val):
        raise UserError("its penalty is chosen on validation cases, and there are none")


def check(job: Job[FedMme]) -> None:
    check_validation(job)
    if job.settings.has_clients():
        shares = partition(job.data, job.settings.partition, job.rng("partition"))
        _require_client(job.settings, len(shares))
        for index, rows in enumerate(shares):
            client_rows(job, rows, index, job.settings.train)


def untrained(job: Job[FedMme]) -> Task:
    if job.settings.frozen:  # its step prices the features
        network = ImageEncoder(job.settings.frozen, job.size)
        whole = nn.Sequential(network, nn.Linear(network.width, len(job.data.classes))).to(device())
        pixels = Pixels(job.data.images, job.size, network.statistics)
        return Task(whole, lambda rows, _: whole(pixels(rows)), job.data, job.groups, job.data.train, job.data.val)
    table = np.random.default_rng(0).standard_normal((len(job.data.cases), TEXT_WIDTH), np.float32)
    federation = Federation(job, {job.settings.reporter() or "noise": Vectors(table, np.arange(len(table)), [])})
    return federation.task(federation.model(), job.data.train, job.data.val)


def _require_client(settings: FedMme, count: int) -> None:
    if settings.method == "single" and settings.client is not None and settings.client >= count:
        raise UserError(f"client is {settings.client}, but there are only {count} sites")


def _clients(federation: Federation, log: Log, *, weights: bool) -> list[Result]:
    data, clients = federation.job.data, federation.clients(weights=weights)
    for index, client in enumerate(clients):
        log.extend(client.log)
        right = client.scores[: len(data.val)].argmax(1) == data.labels[data.val]
        log.mechanism(f"client {index}", client_val_accuracy=right.mean())
    return clients


def _vote(federation: Federation, log: Log) -> Result:
    clients = _clients(federation, log, weights=federation.job.keep)
    scores = np.stack([client.scores for client in clients])
    return Result(
        scores.mean(0),
        predictions=combine.vote(scores) if federation.settings.vote == "hard" else None,
        weights=combine.pack([client.weights for client in clients]),
        made_with=clients[0].made_with,
    )


def _single(federation: Federation, log: Log) -> Result:
    index, count = federation.settings.client, len(federation.shares)
    _require_client(federation.settings, count)
    index = int(federation.job.rng("single").integers(count)) if index is None else index
    client = federation.client(index, weights=federation.job.keep)
    log.extend(client.log)
    return client


def _fedavg(federation: Federation, log: Log) -> Result:
    counts, settings = [len(rows) for rows in federation.shares], federation.settings
    if settings.rounds == 1:
        states = [client.weights for client in _clients(federation, log, weights=True)]
        return federation.finish(federation.model(combine.average(states, counts)), log)
    # The rate stays constant: a decay that began anew each round would not be the one-shot clients' decay.
    schedule = settings.train.model_copy(
        update={"epochs": settings.train.epochs // settings.rounds, "lr_schedule": "constant"}
    )
    merged, seconds = weights_of(federation.model()), np.zeros(len(counts))
    for turn in range(1, settings.rounds + 1):
        states = []
        for index in range(len(counts)):
            model, started = federation.model(merged), time.perf_counter()
            federation.train_locally(model, index, schedule, Log(), f"client {index}, round {turn}")
            seconds[index] += time.perf_counter() - started
            states.append(weights_of(model))
        merged = combine.average(states, counts)
    for index, own in enumerate(seconds):
        log.cost(f"client {index}", seconds=own, upload_bytes=settings.rounds * upload_bytes(merged))
    return federation.finish(federation.model(merged), log)


def _pooled(federation: Federation, log: Log) -> Result:
    job, model = federation.job, federation.model()
    federation.fit(federation.task(model, job.data.train, job.data.val), job.settings.train, job.seed, log, "pooled")
    return federation.finish(model, log)


def _majority(federation: Federation, log: Log) -> Result:
    data = federation.job.data
    shares = np.bincount(data.labels[data.train], minlength=len(data.classes)) / len(data.train)
    return Result(np.tile(shares, (len(data.scored), 1)), weights={"shares": shares})


def _distil(federation: Federation, log: Log) -> Result:
    job, method = federation.job, federation.settings.method
    clients = _clients(federation, log, weights=True)
    teacher = Teacher([federation.model(client.weights) for client in clients], job.settings.train.precision)
    student, normalise = federation.model(start="student"), federation.pixels.normalise
    server = distil.Server(teacher, student, len(job.data.classes), job.size, normalise, job.seed, log)
    methods: dict[str, Callable[..., None]] = {"dafl": distil.dafl, "dense": distil.dense, "fedisca": distil.fedisca}
    with out_of_memory(f"lower `{method}.batch_size`, or set `train.precision: bfloat16`"):
        methods[method](server, getattr(federation.settings, method))
    result = federation.finish(student, log)
    if count := len(job.data.val):
        # The mean of logits and the mean of log-probabilities have the same top class.
        taught = np.mean([np.log(client.scores[:count].clip(1e-300)) for client in clients], 0).argmax(1)
        result.about["agreement"] = float((result.scores[:count].argmax(1) == taught).mean())
        log.mechanism(teacher_agreement=result.about["agreement"])
    return result


METHODS: dict[str, Callable[[Federation, Log], Result]] = {
    "vote": _vote,
    "single": _single,
    "fedavg": _fedavg,
    "pooled": _pooled,
    "majority": _majority,
    "dafl": _distil,
    "dense": _distil,
    "fedisca": _distil,
    "moments": linear.moments,
    "head_vote": linear.logistic,
    "head_average": linear.logistic,
    "pooled_head": linear.logistic,
}


def _log_partition(federation: Federation, log: Log) -> None:
    data = federation.job.data
    for index, rows in enumerate(federation.shares):
        for name, count in zip(data.classes, np.bincount(data.labels[rows], minlength=len(data.classes)), strict=True):
            log.mechanism(f"client {index}", name, client_cases=count)


def _owners(federation: Federation) -> str:
    """The partition as it is saved: the client of each training case, in the cohort's order."""
    owners = np.zeros(len(federation.job.data.cases), int)
    for index, rows in enumerate(federation.shares):
        owners[rows] = index
    return " ".join(map(str, owners[federation.job.data.train]))


def _log_side_probe(federation: Federation, log: Log) -> None:
    """What the side input carries alone, with all clients' cases pooled. It feeds no model."""
    job, side = federation.job, federation.side
    assert side
    train, val, labels = job.rng("probe").permutation(job.data.train)[:PROBE_CASES], job.data.val, job.data.labels
    scores = probe(side[train], labels[train], side[val], len(job.data.classes))
    log.mechanism(
        probe_val_accuracy=(scores.argmax(1) == labels[val]).mean(),
        probe_val_auc=criteria.auc(labels[val], scores),
        val_majority_rate=np.bincount(labels[val]).max() / len(val),
    )


STUDY = study({})
