"""One run of the SkewPrune study."""

from collections.abc import Iterator
from dataclasses import replace

from fairtrial.config.errors import UserError
from fairtrial.studies.skewprune import baselines, cost, mechanism, structured, workload
from fairtrial.studies.skewprune.base import Base, restore
from fairtrial.studies.skewprune.networks import Network
from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.training.data import UNKNOWN
from fairtrial.training.devices import device
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.loop import Task
from fairtrial.training.result import Result
from fairtrial.training.study import SavedModel, Study

LATENCY_BATCH = 8


def run(job: Job[SkewPrune]) -> Result:
    base, log = Base(job), Log()
    log.extend(base.result.log)
    if job.settings.method == "structured":
        kept = structured.choose(base, log)
        result = base.tuned(kept)
        if kept and job.settings.mechanism_cases:
            mechanism.examine(base, kept, log)
    else:
        result = baselines.scp(base) if job.settings.method == "scp" else baselines.fairprune(base)
    log.extend(result.log)

    pruned, unpruned = base.network(result.about["kept"]), base.network()
    if job.settings.prune or job.settings.method == "scp":
        log.mechanism(units_removed=sum(unpruned.sites[name].units - len(own) for name, own in pruned.kept.items()))
    cost.log_cost(log, pruned, unpruned, base.pixels(pruned)(job.data.train[:LATENCY_BATCH]))
    return replace(result, log=log)


def predict(job: Job[SkewPrune], model: SavedModel) -> Result:
    return Base(job).finish(restore(job, model.weights, model.card["kept"]), Log())


def check(job: Job[SkewPrune]) -> None:
    compares_groups = job.settings.method != "structured" or job.settings.rule == "snnl"
    if compares_groups and len(set(job.groups.codes[job.data.train]) - {UNKNOWN}) < 2:
        raise UserError(f"it needs training cases from two groups of {job.settings.attribute}")


def advice(settings: SkewPrune) -> Iterator[str]:
    if "epochs" not in settings.finetune.model_fields_set:
        yield f"`finetune.epochs` is not set, so each arm is fine-tuned for {settings.finetune.epochs} more epochs."


def untrained(job: Job[SkewPrune]) -> Task:
    network = Network(job.settings.network, len(job.data.classes), job.size)
    return Base(job).task(network.to(device()), job.settings.train)


STUDY = Study(
    "skewprune",
    SkewPrune,
    run,
    to_save_memory="lower `train.batch_size`, `finetune.batch_size` or `scp.batch_size`",
    predict=predict,
    check=check,
    advice=advice,
    untrained=untrained,
    workload=workload.pieces,
    stand_in=workload.stand_in,
)
