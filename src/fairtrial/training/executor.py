"""Carry out a trial in this process, and write its outputs."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.fingerprints import digest
from fairtrial.training.data import Data
from fairtrial.training.outputs import FinishedRun, write_model, write_runs
from fairtrial.training.plan import A
from fairtrial.training.runs import Study, list_work
from fairtrial.training.settings import Train


def execute(study: Study[A], train: Train, cohort: Cohort, runs: Path, models: Path) -> None:
    data = Data.blind(cohort)
    every = list_work(study, train, data)
    missing = [not work.is_stored() for work in every]
    print(f"runs: {missing.count(False)} stored, {sum(missing)} to train", flush=True)
    models.mkdir(parents=True, exist_ok=True)
    done = []
    with tqdm(desc=study.name, total=sum(missing), unit="run", smoothing=0, disable=not any(missing)) as bar:
        for work, new in zip(every, missing, strict=True):
            bar.set_postfix_str(work.name, refresh=new)
            run = FinishedRun(work.cell.condition, work.cell.arm, work.job.seed, work.key, work.result())
            if work.job.keep:
                write_model(models, run, study.name, cohort)
            done.append(replace(run, result=replace(run.result, weights={})))
            bar.update(new)
    write_runs(runs, done, cohort, code=study.code, data=data.digest, params=digest(train))
