"""Train a trial, from its cohort to its output folders."""

from collections.abc import Sequence

from fairtrial import layout, params
from fairtrial.cohorts.cohort import Cohort
from fairtrial.text.files import Vectors
from fairtrial.training import spread
from fairtrial.training.data import Rows
from fairtrial.training.executor import execute
from fairtrial.training.external import ExternalTest
from fairtrial.training.plan import A
from fairtrial.training.settings import Train
from fairtrial.training.study import Study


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
    if spread.wanted():
        spread.fill_store(study, train, folder, rows, keep_all=bool(tests))
    execute(study, train, cohort, layout.RUNS / study.name / trial, layout.MODELS / study.name / trial, rows, tests)
