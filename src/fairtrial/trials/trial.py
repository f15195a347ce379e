"""Train a trial, from its cohort to its output folders."""

from collections.abc import Sequence

from fairtrial.cohorts.cohort import Cohort
from fairtrial.config import layout, params
from fairtrial.storage.text_files import Vectors
from fairtrial.training.data import Rows
from fairtrial.training.settings import A, Train
from fairtrial.training.study import Study
from fairtrial.trials.executor import execute
from fairtrial.trials.external import ExternalTest
from fairtrial.trials.workers import cluster


def train_stage(study: Study[A], trial: str) -> None:
    stage = f"train_{study.name}"
    cohort, train = params.resolved(stage, trial, "cohort", str), params.resolved(stage, trial, "train", Train)
    train_on(for_cohort(study, cohort), trial, cohort, train, params.resolved(stage, trial, "external", list[str]))


def for_cohort(study: Study[A], cohort: str) -> Study[A]:
    """The study with the vectors of the cohort's reports, if it reads any."""
    if study.with_text is None:
        return study
    paths = sorted((layout.VECTORS / cohort).glob("*.safetensors"))
    return study.with_text({path.stem: Vectors.read(path) for path in paths})


def train_on(study: Study[A], trial: str, cohort_name: str, train: Train, external: Sequence[str] = ()) -> None:
    folder = layout.COHORTS / cohort_name
    cohort = Cohort.read(folder)
    rows = Rows.stated(cohort)
    tests = [ExternalTest.read(name, cohort) for name in external]
    if cluster.wanted():
        cluster.fill_store(study, train, folder, rows, keep_all=bool(tests))
    execute(study, train, cohort, layout.RUNS / study.name / trial, layout.MODELS / study.name / trial, rows, tests)
