"""Carry out a trial in this process, and write its outputs."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.fingerprints import digest
from fairtrial.training.data import Data, Rows
from fairtrial.training.outputs import FinishedRun, write_model, write_runs
from fairtrial.training.plan import A
from fairtrial.training.runs import list_runs
from fairtrial.training.settings import Train
from fairtrial.training.study import Study


def execute(study: Study[A], train: Train, cohort: Cohort, runs: Path, models: Path, rows: Rows | None = None) -> None:
    """`rows` are by default the cohort's own split."""
    data = Data.blind(cohort, rows)
    every = list_runs(study, train, data)
    missing = [not run.is_stored() for run in every]
    print(f"runs: {missing.count(False)} stored, {sum(missing)} to train", flush=True)
    models.mkdir(parents=True, exist_ok=True)
    done = []
    with tqdm(desc=study.name, total=sum(missing), unit="run", smoothing=0, disable=not any(missing)) as bar:
        for run, new in zip(every, missing, strict=True):
            bar.set_postfix_str(run.name, refresh=new)
            result = run.result()
            description = study.kind.describe_run(result.about, cohort.images.shape[1])
            finished = FinishedRun(run.planned.condition, run.planned.arm, run.job.seed, run.key, result, description)
            if run.job.keep:
                write_model(models, finished, study.name, cohort)
            done.append(replace(finished, result=replace(result, weights={})))
            bar.update(new)
    write_runs(runs, done, cohort, rows=rows, code=every[0].job.code, data=data.digest, params=digest(train))
