"""Train a trial that the params declare, from its cohort to its output folders."""

from fairtrial import layout, params
from fairtrial.cohorts.cohort import Cohort
from fairtrial.training import spread
from fairtrial.training.executor import execute
from fairtrial.training.plan import A
from fairtrial.training.runs import Study
from fairtrial.training.settings import Train


def train_trial(study: Study[A], trial: str) -> None:
    folder = layout.COHORTS / params.read(f"{study.name}.{trial}.cohort", str)
    train = params.read(f"{study.name}.{trial}.train", Train)
    if spread.wanted():
        spread.fill_store(study, train, folder)
    execute(study, train, Cohort.read(folder), layout.RUNS / study.name / trial, layout.MODELS / study.name / trial)
