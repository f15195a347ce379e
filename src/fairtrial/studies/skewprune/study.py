"""One run of the SkewPrune study."""

from dataclasses import replace

from fairtrial.studies.skewprune import baselines, cost, mechanism, structured
from fairtrial.studies.skewprune.base import Base
from fairtrial.studies.skewprune.settings import SkewPrune
from fairtrial.training.job import Job
from fairtrial.training.log import Log
from fairtrial.training.result import Result
from fairtrial.training.runs import Study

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


STUDY = Study("skewprune", SkewPrune, run, to_save_memory="lower `train.batch`, `tune.batch` or `scp.batch`")
