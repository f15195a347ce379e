"""One run of the SkewPrune study."""

from dataclasses import replace

from fairtrial.config.errors import UserError
from fairtrial.studies.skewprune import baselines, checks, cost, mechanism, structured, workload
from fairtrial.studies.skewprune.base import Base, restore
from fairtrial.studies.skewprune.networks import Network
from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.training.data import UNKNOWN
from fairtrial.training.devices import device
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.loop import Task
from fairtrial.training.result import Result, SavedModel
from fairtrial.training.study import Study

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
        log.mechanism(units_removed=sum(unpruned.layers[name].units - len(own) for name, own in pruned.kept.items()))
    cost.log_cost(log, pruned, unpruned, base.pixels(pruned)(job.data.train[:LATENCY_BATCH]))
    return replace(result, log=log)


def predict(job: Job[SkewPrune], model: SavedModel) -> Result:
    return Base(job).finish(restore(job, model.weights, model.card["kept"]), Log())


def check(job: Job[SkewPrune]) -> None:
    compares_groups = job.settings.method != "structured" or job.settings.rule == "snnl"
    if compares_groups and len(set(job.groups.codes[job.data.train]) - {UNKNOWN}) < 2:
        raise UserError(f"it needs training cases from two groups of {job.settings.attribute}")


def untrained(job: Job[SkewPrune]) -> Task:
    network = Network(job.settings.network, len(job.data.classes), job.size)
    return Base(job).task(network.to(device()), job.settings.train)


STUDY = Study(
    "skewprune",
    SkewPrune,
    run,
    to_save_memory=checks.TO_SAVE_MEMORY,
    predict=predict,
    check=check,
    advice=checks.advice,
    model_inputs=checks.model_inputs,
    untrained=untrained,
    workload=workload.cost_parts,
    stand_in=workload.stand_in,
)
