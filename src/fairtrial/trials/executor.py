"""Carry out a trial in this process, and write its outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.storage.digests import digest
from fairtrial.training.data import Rows
from fairtrial.training.settings import A, Train
from fairtrial.training.study import Study
from fairtrial.trials.design import Design
from fairtrial.trials.external import ExternalTest
from fairtrial.trials.outputs import FinishedRun, predictions_of, write_external, write_model, write_runs
from fairtrial.trials.runs import list_runs


def execute(
    study: Study[A],
    train: Train,
    cohort: Cohort,
    runs: Path,
    models: Path,
    rows: Rows | None = None,
    external: Sequence[ExternalTest] = (),
) -> None:
    """Without folds, `rows` are by default the cohort's own split."""
    every = list_runs(study, train, Design(cohort, train, rows), keep_all=bool(external))
    missing = [not run.is_stored() for run in every]
    print(f"runs: {missing.count(False)} stored, {sum(missing)} to train", flush=True)
    models.mkdir(parents=True, exist_ok=True)
    done, outside = [], []
    with tqdm(desc=study.name, total=sum(missing), unit="run", smoothing=0, disable=not any(missing)) as bar:
        for run, new in zip(every, missing, strict=True):
            bar.set_postfix_str(run.name, refresh=new)
            result = run.result()
            description = study.kind.describe_run(result.about, cohort.images.shape[1])
            ids = run.planned.condition, run.planned.arm, run.seed
            finished = FinishedRun(*ids, run.key, result, description, run.fold, run.job.data)
            if run.fold is None and train.saves(finished.arm, finished.seed):
                write_model(models, finished, study.name, cohort)
            if not run.final:
                for test in external:
                    table = predictions_of(replace(finished, result=test.result(run, result)), test.cohort, test.data)
                    outside.append(table.assign(external_cohort=test.name))
                done.append(replace(finished, result=replace(result, weights={})))
            bar.update(new)
    rows = Rows.all_tested(cohort) if train.folds else rows
    digests = {"code": every[0].job.code, "data": every[0].job.data.digest, "params": digest(train)}
    write_runs(runs, done, cohort, rows=rows, **digests)
    write_external(runs, outside, {test.name: test.summary() for test in external})
