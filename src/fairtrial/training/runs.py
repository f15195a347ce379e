"""A trial as a list of runs, each with its store key; and one run, from the store if it is there."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic

from fairtrial.devices import out_of_memory
from fairtrial.errors import UserError
from fairtrial.fingerprints import code_digest, digest
from fairtrial.training import criteria
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.plan import A, Cell, plan
from fairtrial.training.result import Result, find
from fairtrial.training.settings import Train


@dataclass(frozen=True)
class Study(Generic[A]):
    name: str
    kind: type[A]
    run: Callable[[Job[A]], Result]
    inputs: Callable[[A], Any] = lambda settings: None  # digests of what a run reads besides the cohort
    to_save_memory: str = "lower `train.batch`"

    @property
    def code(self) -> str:
        function = self.run.func if isinstance(self.run, partial) else self.run
        return digest(code_digest(Path(inspect.getfile(function))), code_digest(Path(__file__)))


@dataclass(frozen=True)
class Work(Generic[A]):
    """One condition, arm and seed."""

    study: Study[A]
    cell: Cell[A]
    jobs: dict[str, Job[A]]  # one for each candidate of a sweep

    @property
    def job(self) -> Job[A]:
        return next(iter(self.jobs.values()))

    @property
    def name(self) -> str:
        return " ".join(filter(None, [self.cell.condition, self.cell.arm, f"seed {self.job.seed}"]))

    @property
    def key(self) -> str:
        keys = [self._key(job) for job in self.jobs.values()]
        return digest(self.cell.sweep, keys) if self.cell.sweep else keys[0]

    def is_stored(self) -> bool:
        return find(self.key, weights=self.job.keep) is not None

    def result(self) -> Result:
        try:
            with out_of_memory(self.study.to_save_memory):
                if self.cell.sweep:
                    return self.job.once(self.key, self._choose, weights=self.job.keep)
                return self._run(self.job)
        except UserError as error:
            raise UserError(f"{self.study.name}, {self.name}: {error}") from None

    def _key(self, job: Job[A]) -> str:
        return job.key("run", job.settings, job.own, self.study.inputs(job.settings))

    def _run(self, job: Job[A]) -> Result:
        def compute() -> Result:
            job.seed_torch("run")  # no run inherits random state from the one before it
            result = self.study.run(job)
            return replace(result, about={**result.about, "settings": job.settings.model_dump(mode="json")})

        return job.once(self._key(job), compute, weights=job.keep)

    def _choose(self) -> Result:
        assert self.cell.sweep
        by, values = self.cell.sweep.by, {}
        for label, job in self.jobs.items():
            val = job.data.val
            scores = self._run(job).scores[: len(val)]
            values[label] = criteria.criterion(by, job.data.labels[val], scores, job.groups.codes[val])
        chosen = list(values)[criteria.best(list(values.values()), by)]
        result = self._run(self.jobs[chosen])
        for label, value in values.items():
            result.log.mechanism(label, sweep_validation=value, sweep_chosen=label == chosen)
        return result


def list_work(study: Study[A], train: Train, data: Data) -> list[Work[A]]:
    code, cells, work = study.code, plan(study.kind, train, study.name), []
    for seed in train.seeds:
        for cell in cells:
            keep = cell.arm in train.keep and (train.keep_all_seeds or seed == train.seeds[0])
            jobs = {label: Job(settings, seed, data, code, keep) for label, settings in cell.candidates.items()}
            work.append(Work(study, cell, jobs))
    return work
