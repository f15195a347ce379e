"""A trial as a list of runs, each with its store key; and one run, from the store if it is there."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from fairtrial.config.errors import UserError
from fairtrial.storage.digests import code_digest, digest
from fairtrial.training import criteria
from fairtrial.training.data import Data
from fairtrial.training.determinism import naming_the_switch
from fairtrial.training.devices import out_of_memory
from fairtrial.training.job import Job
from fairtrial.training.result import Result, find
from fairtrial.training.settings import A, Train
from fairtrial.training.study import Study
from fairtrial.training.threads import THREADS
from fairtrial.trials.arms import PlannedArm, plan
from fairtrial.trials.design import Design, run_seed


@dataclass(frozen=True)
class Run(Generic[A]):
    """One condition, arm, seed and fold."""

    study: Study[A]
    planned: PlannedArm[A]
    jobs: dict[str, Job[A]]  # one for each candidate of a sweep
    in_fold: tuple[int, int] | None = None  # the trial's seed, and the fold; the job then has a seed of its own
    final: bool = False  # it tests nothing, and is only there to be saved

    @property
    def seed(self) -> int:
        return self.in_fold[0] if self.in_fold else self.job.seed

    @property
    def fold(self) -> int | None:
        return self.in_fold[1] if self.in_fold else None

    @property
    def job(self) -> Job[A]:
        return next(iter(self.jobs.values()))

    @property
    def name(self) -> str:
        part = f"fold {self.fold}" if self.in_fold else "final" if self.final else ""
        return " ".join(filter(None, [self.planned.condition, self.planned.arm, f"seed {self.seed}", part]))

    @property
    def key(self) -> str:
        keys = [self._key(job) for job in self.jobs.values()]
        return digest(self.planned.sweep, keys) if self.planned.sweep else keys[0]

    def is_stored(self) -> bool:
        return find(self.key, weights=self.job.keep) is not None

    def result(self) -> Result:
        try:
            with out_of_memory(self.study.to_save_memory), naming_the_switch():
                if self.planned.sweep:
                    return self.job.once(self.key, self._choose, weights=self.job.keep)
                return self._run(self.job)
        except UserError as error:
            raise UserError(f"{self.study.name}, {self.name}: {error}") from None

    def _key(self, job: Job[A]) -> str:
        return job.key("run", job.settings, job.own, self.study.inputs(job.settings))

    def _run(self, job: Job[A]) -> Result:
        def compute() -> Result:
            THREADS.adapt()
            job.seed_torch("run")  # no run inherits random state from the one before it
            result = self.study.run(job)
            return replace(result, about={**result.about, "settings": job.settings.model_dump(mode="json")})

        return job.once(self._key(job), compute, weights=job.keep)

    def _choose(self) -> Result:
        assert self.planned.sweep
        by, values = self.planned.sweep.by, {}
        for label, job in self.jobs.items():
            val = job.data.val
            tried = self._run(job)
            scores, predicted = tried.scores[: len(val)], tried.predictions
            predicted = None if predicted is None else predicted[: len(val)]  # as the arm will be judged
            values[label] = criteria.criterion(by, job.data.labels[val], scores, job.groups.codes[val], predicted)
        chosen = list(values)[criteria.best(list(values.values()), by)]
        result = self._run(self.jobs[chosen])
        for label, value in values.items():
            result.log.mechanism(label, sweep_validation=value, sweep_chosen=label == chosen)
        return result


def list_runs(study: Study[A], train: Train, data: Data | Design, *, keep_all: bool = False) -> list[Run[A]]:
    """`keep_all` puts every run's weights in the store, as external cohorts need them."""
    code = digest(study.code, code_digest(Path(__file__)))
    arms, runs = plan(study.kind, train, study.name), []
    if isinstance(data, Data) and (train.folds or any(planned.shortcut for planned in arms)):
        raise ValueError("folds and shortcuts choose their own rows, so they need a Design")

    def jobs(planned: PlannedArm[A], seed: int, fold: int | None, keep: bool) -> dict[str, Job[A]]:
        own = data if isinstance(data, Data) else data.data(seed, fold, planned.shortcut)
        return {
            label: Job(settings, run_seed(seed, fold), own, code, keep)
            for label, settings in planned.candidates.items()
        }

    for seed in train.seeds:
        for fold in range(train.folds or 0):
            runs += [Run(study, planned, jobs(planned, seed, fold, keep_all), (seed, fold)) for planned in arms]
        for planned in arms:
            saved = train.saves(planned.arm, seed)
            if saved or not train.folds:
                runs.append(Run(study, planned, jobs(planned, seed, None, saved or keep_all), final=bool(train.folds)))
    return runs
