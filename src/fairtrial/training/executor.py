"""Carry out a trial: every condition, arm and seed, each from the store if it is there."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic

from tqdm import tqdm

from fairtrial.cohorts.cohort import Cohort
from fairtrial.errors import UserError
from fairtrial.fingerprints import code_digest, digest
from fairtrial.training import criteria
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.outputs import Run, write_model, write_runs
from fairtrial.training.plan import A, Cell, plan
from fairtrial.training.result import Result, find
from fairtrial.training.settings import Train


@dataclass(frozen=True)
class Study(Generic[A]):
    name: str
    kind: type[A]
    run: Callable[[Job[A]], Result]
    inputs: Callable[[A], Any] = lambda settings: None  # digests of what a run reads besides the cohort

    @property
    def code(self) -> str:
        return digest(code_digest(Path(inspect.getfile(self.run))), code_digest(Path(__file__)))


def execute(study: Study[A], train: Train, cohort: Cohort, runs: Path, models: Path) -> None:
    data, code = Data.blind(cohort), study.code
    work = []
    for seed in train.seeds:
        for cell in plan(study.kind, train, study.name):
            keep = cell.arm in train.keep and (train.keep_all_seeds or seed == train.seeds[0])
            jobs = {label: Job(settings, seed, data, code, keep) for label, settings in cell.candidates.items()}
            work.append((cell, jobs, _key(study, cell, jobs)))

    missing = [not find(key, weights=_first(jobs).keep) for _, jobs, key in work]
    print(f"runs: {missing.count(False)} stored, {sum(missing)} to train", flush=True)
    models.mkdir(parents=True, exist_ok=True)
    done = []
    with tqdm(desc=study.name, total=sum(missing), unit="run", smoothing=0, disable=not any(missing)) as bar:
        for (cell, jobs, key), new in zip(work, missing, strict=True):
            job = _first(jobs)
            name = " ".join(filter(None, [cell.condition, cell.arm, f"seed {job.seed}"]))
            bar.set_postfix_str(name, refresh=new)
            try:
                result = _choose(study, cell, jobs, key) if cell.sweep else _run(study, job)
            except UserError as error:
                raise UserError(f"{study.name}, {name}: {error}") from None
            run = Run(cell.condition, cell.arm, job.seed, key, result)
            if job.keep:
                write_model(models, run, study.name, cohort)
            done.append(replace(run, result=replace(result, weights={})))
            bar.update(new)
    write_runs(runs, done, cohort, code=code, data=data.digest, params=digest(train))


def _first(jobs: dict[str, Job[A]]) -> Job[A]:
    return next(iter(jobs.values()))


def _run_key(study: Study[A], job: Job[A]) -> str:
    return job.key("run", job.settings, study.inputs(job.settings))


def _key(study: Study[A], cell: Cell[A], jobs: dict[str, Job[A]]) -> str:
    keys = [_run_key(study, job) for job in jobs.values()]
    return digest(cell.sweep, keys) if cell.sweep else keys[0]


def _run(study: Study[A], job: Job[A]) -> Result:
    def compute() -> Result:
        job.seed_torch("run")  # no run inherits random state from the one before it
        result = study.run(job)
        return replace(result, about={**result.about, "settings": job.settings.model_dump(mode="json")})

    return job.once(_run_key(study, job), compute, weights=job.keep)


def _choose(study: Study[A], cell: Cell[A], jobs: dict[str, Job[A]], key: str) -> Result:
    def compute() -> Result:
        assert cell.sweep
        by, values = cell.sweep.by, {}
        for label, job in jobs.items():
            val = job.data.val
            scores = _run(study, job).scores[: len(val)]
            values[label] = criteria.criterion(by, job.data.labels[val], scores, job.groups.codes[val])
        chosen = list(values)[criteria.best(list(values.values()), by)]
        result = _run(study, jobs[chosen])
        for label, value in values.items():
            result.log.mechanism(label, sweep_validation=value, sweep_chosen=label == chosen)
        return result

    return _first(jobs).once(key, compute, weights=_first(jobs).keep)
