"""Train a trial that the params declare, from its cohort to its output folders."""

from fairtrial import layout, params
from fairtrial.cohorts.cohort import Cohort
from fairtrial.training.executor import Study, execute
from fairtrial.training.plan import A
from fairtrial.training.settings import Train


def train_trial(study: Study[A], trial: str) -> None:
    cohort = Cohort.read(layout.COHORTS / params.read(f"{study.name}.{trial}.cohort", str))
    train = params.read(f"{study.name}.{trial}.train", Train)
    execute(study, train, cohort, layout.RUNS / study.name / trial, layout.MODELS / study.name / trial)
