"""The slow part of `fairtrial check`: what the params point at."""

from collections.abc import Iterator
from dataclasses import replace

from fairtrial.cohorts.cohort import LEAKAGE, Cohort
from fairtrial.cohorts.download.publishers import require_kaggle_token
from fairtrial.config import layout
from fairtrial.models.settings import ImageWeights
from fairtrial.models.weights import Weights
from fairtrial.pipeline import workspace
from fairtrial.pipeline.validation import Project
from fairtrial.project import dry_run, model_inputs
from fairtrial.project.previews import present_folders, small_copy
from fairtrial.project.text_check import check_text
from fairtrial.reporting import data_card
from fairtrial.reporting.contact_sheet import write_sheet
from fairtrial.text.settings import Served
from fairtrial.training import devices
from fairtrial.training.checks import emulated
from fairtrial.training.settings import Own
from fairtrial.training.user_code import loaded
from fairtrial.training.user_files import own_digest
from fairtrial.trials.workers import dispatch


def inspect_resources(project: Project, *, sheets: bool = False) -> Iterator[str]:
    """Add to the project's problems, and yield what else a user should read, such as the data cards."""
    for folder in workspace.exposed_folders(project):
        yield f"git does not ignore {folder}, which holds patient data. The first stage will add it to .gitignore."
    folders = present_folders(project)
    for name in project.downloads:
        if not (absent := project.to_download(name)):
            continue
        size = sum(file.gigabytes or 0 for file in absent)
        about = f", about {size:.2g} GB" if size else ""
        yield f"{name} is still to be downloaded{about}, so its data are not checked."
        if any(file.on_kaggle for file in absent):
            with project.noting("downloads: "):
                require_kaggle_token()
    cohorts = {}
    for name in project.cohorts:
        cohort = None
        with project.noting(f"cohort {name}: "):
            cohort = small_copy(project.cohorts[name], folders)
        if cohort:
            yield _data_card(project, name, cohort)
            cohorts[name] = cohort
            if sheets and not cohort.features:
                write_sheet(cohort, path := layout.SHEETS / f"{name}.png")
                yield f"Its contact sheet is {path}. It shows patients' images, and git ignores it."
    for name in cohorts:
        yield from dry_run.try_cases(project, name, cohorts)
    yield from check_text(project)
    yield from dict.fromkeys(_unpinned(project))
    _check_methods(project)
    with project.noting():
        dispatch.on_cluster()
        devices.device()
        if not devices.has_bfloat16() and any("bfloat16" in dict(part).values() for part in project.parts()):
            yield emulated(devices.describe())
        yield from dict.fromkeys(dry_run.try_models(project, cohorts))
    yield from dict.fromkeys(model_inputs.lines(project))


def _data_card(project: Project, name: str, cohort: Cohort) -> str:
    trials = [trial for trial, _ in project.trials.values()]
    told = cohort.remarks
    if not any(trial.cohort == name and not trial.train.folds for trial in trials):  # then its own split is unused
        cohort = replace(cohort, cases=cohort.cases.assign(split="test"))
        told = [remark for remark in told if remark.kind != LEAKAGE]
    remarks = [f"- {line}\n" for line in [*told, *data_card.concerns(cohort), *cohort.card["local_remarks"]]]
    return f"\nCohort {name}\n{data_card.counts(cohort).to_string(index=False)}\n{''.join(remarks)}"


def _unpinned(project: Project) -> Iterator[str]:
    """A study's own kind of weights gets that study's advice."""
    for part in project.parts():
        if type(part) not in (Weights, ImageWeights, Served):
            continue
        if (isinstance(part, Weights) and not part.pinned) or (isinstance(part, Served) and not part.revision):
            yield f"{part.model} can change under its name, which DVC would not see. Give a commit as its `revision`."


def _check_methods(project: Project) -> None:
    for part in project.parts():
        if isinstance(part, Own):
            with project.noting():
                own_digest(part)  # names a syntax error
                with loaded(part):
                    pass
