"""Released ways to list, train, check and price runs."""

from typing import Any

from fairtrial.project.expansion import read
from fairtrial.project.resources import inspect_resources
from fairtrial.project.validation import Project
from fairtrial.studies import registry
from fairtrial.training.data import Data
from fairtrial.training.job import Job
from fairtrial.training.plan import PlannedArm
from fairtrial.training.runs import Run, list_runs
from fairtrial.training.settings import Train
from fairtrial.training.study import Piece, Sizes, Study
from fairtrial.training.trial import train_on


class Work(Run):
    def __init__(self, study: Study, cell: PlannedArm, jobs: dict[str, Job]) -> None:
        super().__init__(study, cell, jobs)

    @property
    def cell(self) -> PlannedArm:
        return self.planned


def list_work(study: Study, train: Train, data: Data) -> list[Work]:
    return [Work(study, run.planned, run.jobs) for run in list_runs(study, train, data)]


def train_trial(study: Study, trial: str) -> None:
    train_on(study, trial, read(f"{study.name}.{trial}.cohort", str), read(f"{study.name}.{trial}.train", Train))


def pieces(settings: Any, cases: int, held_out: int) -> list[Piece]:
    return registry.study_of(settings).workload(settings, Sizes(cases, held_out))


def check_resources(project: Project) -> None:
    for text in inspect_resources(project):
        print(text)
