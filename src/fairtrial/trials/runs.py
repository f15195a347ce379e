"""A trial as a list of runs, each with its store key; and one run, from the store if it is there."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fairtrial.config.errors import UserError
from fairtrial.storage.code import source_digest
from fairtrial.storage.digests import digest
from fairtrial.training import criteria
from fairtrial.training.data import Data
from fairtrial.training.result import Result, find, load, stored
from fairtrial.training.settings import Arm
from fairtrial.training.user_files import own_digest
from fairtrial.trials import keys, operating_point
from fairtrial.trials.arms import PlannedArm, plan
from fairtrial.trials.design import run_seed
from fairtrial.trials.readability import with_readability
from fairtrial.trials.rows import blind, features_of
from fairtrial.trials.script.run import ScriptJob, new_log
from fairtrial.trials.trial import Trial


@dataclass(frozen=True)
class Run:
    """One condition, arm, seed and fold. With a sweep, each of its candidates is trained."""

    trial: Trial
    planned: PlannedArm
    seed: int
    fold: int | None = None

    @property
    def final(self) -> bool:
        """Whether it tests nothing, and is only there to be saved after a cross-validation."""
        return bool(self.trial.train.folds) and self.fold is None

    @property
    def saved(self) -> bool:
        return self.fold is None and self.trial.train.saves(self.planned.arm, self.seed)

    @property
    def keeps_weights(self) -> bool:
        return self.saved or bool(self.trial.external)

    @property
    def name(self) -> str:
        part = "final" if self.final else "" if self.fold is None else f"fold {self.fold}"
        return " ".join(filter(None, [self.planned.condition, self.planned.arm, f"seed {self.seed}", part]))

    @property
    def data(self) -> Data:
        """With every attribute. Training is given only those that it reads."""
        return self.trial.design.data(self.seed, self.fold, self.planned.shortcut)

    @cached_property
    def key(self) -> str:
        trained = list(self._keys.values())
        if not self.planned.sweep:
            return trained[0]
        # The choice reads the candidates' predictions, and is made again from their stored scores.
        thresholds = [arm.threshold_rule() for arm in self.planned.candidates.values()]
        code = [source_digest(file) for file in (Path(__file__), *operating_point.FILES)]
        return digest(self.planned.sweep, trained, thresholds, self.trial.target.binaries, code)

    def is_stored(self) -> bool:
        """Whether nothing is left to train."""
        if find(self.key, weights=self.keeps_weights):
            return True
        return all(find(key, weights=self.keeps_weights) for key in self._keys.values())

    def result(self) -> Result:
        try:
            if self.planned.sweep:
                result = stored(self.key, self._choose, weights=self.keeps_weights)
            else:
                result = self._candidate("")
            return with_readability(result, self.data)
        except UserError as error:
            raise UserError(f"{self.trial.name}, {self.name}: {error}") from None

    @cached_property
    def _own(self) -> dict[str, str | None]:
        return {label: own_digest(arm.user_code()) for label, arm in self.planned.candidates.items()}

    @cached_property
    def _scripts(self) -> dict[str, ScriptJob]:
        jobs = {}
        for label, arm in self.planned.candidates.items():
            if arm.script:
                external = {test.name: blind(test.cohort, None, [], features_of(arm)) for test in self.trial.external}
                jobs[label] = ScriptJob(arm.script, arm, run_seed(self.seed, self.fold), self._data(arm), external)
        return jobs

    @cached_property
    def _keys(self) -> dict[str, str]:
        found = {}
        for label, arm in self.planned.candidates.items():
            if arm.script:
                found[label] = self._scripts[label].key
                continue
            size = arm.image_size or self.trial.cohort.images.shape[1]
            values: list[Any] = [self._data(arm).digest, size, run_seed(self.seed, self.fold), arm.trained_on()]
            named = keys.inputs(arm, self.trial.vectors)
            found[label] = digest(keys.code_key(self.trial.kind), self._own[label], values, named)
        return found

    def _data(self, arm: Arm) -> Data:
        return self.trial.design.data_of(arm, self.seed, self.fold)

    def _candidate(self, label: str) -> Result:
        arm, key = self.planned.candidates[label], self._keys[label]
        result = load(key, weights=self.keeps_weights) or self._train(label)
        result = replace(result, about=result.about | {"settings": arm.model_dump(mode="json")})
        return operating_point.with_threshold(result, arm, self.data, self.trial.target)

    def _train(self, label: str) -> Result:
        from fairtrial.training.job import Job

        arm, seed = self.planned.candidates[label], run_seed(self.seed, self.fold)
        operating_point.require_validation_cases(arm, self.data, self.trial.target)
        if arm.script:
            log = new_log(f"{self.name} {self._keys[label][:8]}")
            return stored(self._keys[label], partial(self._scripts[label].run, log), weights=self.keeps_weights)
        job = Job(arm, seed, self._data(arm), keys.code_key(self.trial.kind), self.keeps_weights)
        if job.own != self._own[label]:
            raise UserError("a file of your method changed while the stage ran: run again")
        return self.trial.study.result(job, self._keys[label])

    def _choose(self) -> Result:
        assert self.planned.sweep
        by, val, values = self.planned.sweep.by, self.data.val, {}
        target, labels = self.trial.target, self.data.labels[val]
        for label, arm in self.planned.candidates.items():
            tried, groups = self._candidate(label), self.data.groups(arm.attribute).codes
            calls = operating_point.predicted(target, tried)  # as it will be judged
            calls = None if calls is None else calls[: len(val)]
            values[label] = criteria.of_target(target, by, labels, tried.scores[: len(val)], groups[val], calls)
        chosen = list(values)[criteria.best(list(values.values()), by)]
        result = self._candidate(chosen)
        for label, value in values.items():
            result.log.mechanism(label, sweep_validation=value, sweep_chosen=label == chosen)
        return replace(result, about=result.about | {"sweep": self.planned.sweep.model_dump(mode="json")})


def list_runs(trial: Trial) -> list[Run]:
    arms, runs = plan(trial.kind, trial.train, trial.name), []
    for seed in trial.train.seeds:
        for fold in (*range(trial.train.folds or 0), None):
            runs += [Run(trial, planned, seed, fold) for planned in arms]
    return [run for run in runs if run.saved or not run.final]
